package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

type scanCmd struct {
	clientFlags
	Partition *string `placeholder:"KEY" help:"Read only the rows with this key, in the order of their sort keys."`
	From      string  `placeholder:"K" help:"The least key to print, or with --partition the least sort key."`
	To        string  `placeholder:"K" help:"Print only what is less than this."`
	Prefix    string  `placeholder:"K" help:"Print only what starts with this."`
	Reverse   bool    `help:"Start with the greatest."`
	Limit     *int    `placeholder:"N" help:"Stop after this many rows."`
	Cursor    string  `placeholder:"FILE" help:"Go on from the place that this file holds, if it exists, and keep the new place in it."`
	listFlags
}

func (*scanCmd) Help() string {
	return "Without --partition, only a range table has an order, and takes bounds and --reverse. " +
		"A sort key such as 10 is a number if the partition has numbers, and otherwise text. " +
		`JSON leaves no doubt: '"10"' is text, and '[2026,"tea"]' a tuple.`
}

func (c *scanCmd) Validate() error {
	return cmp.Or(c.clientFlags.Validate(), atLeast("--limit", orZero(c.Limit), 0))
}

func (c *scanCmd) Run(ctx context.Context, out *terminal.Output) error {
	var cursor client.Cursor
	if c.Cursor != "" {
		// Saving it now shows a bad path before any row is printed.
		if err := loadCursor(c.Cursor, &cursor); err != nil {
			return err
		} else if err := saveCursor(c.Cursor, cursor); err != nil {
			return err
		}
	}
	return c.withClient(ctx, func(cl *client.Client) error {
		opts, err := c.options(ctx, cl)
		if err != nil || c.Limit != nil && *c.Limit == 0 {
			return err
		}
		scan := cl.Scan
		if c.Partition != nil {
			scan = cl.Partition(*c.Partition).Scan
		}
		err = c.list(out, scan(ctx, append(opts, client.Resume(&cursor))...))
		if c.Cursor == "" || out.Err != nil { // nobody knows how much of a failed write was read
			return err
		}
		return errors.Join(err, saveCursor(c.Cursor, cursor))
	})
}

func (c *scanCmd) options(ctx context.Context, cl *client.Client) (opts []client.ScanOption, err error) {
	bound := func(text string, option func(client.SortKey) client.ScanOption) {
		if text == "" || err != nil {
			return
		}
		key := client.Sort(text)
		if c.Partition != nil {
			key, err = sortBound(ctx, cl.Partition(*c.Partition), text)
		}
		opts = append(opts, option(key))
	}
	bound(c.From, client.From)
	bound(c.To, client.To)
	bound(c.Prefix, func(key client.SortKey) client.ScanOption {
		if text, _, err := client.SortValue[string](key); err == nil && (text == c.Prefix || !strings.HasPrefix(c.Prefix, "[")) {
			return client.Prefix(text)
		}
		return client.Prefix(key)
	})
	if c.Reverse {
		opts = append(opts, client.Reverse())
	}
	if c.Limit != nil {
		opts = append(opts, client.Limit(*c.Limit))
	}
	return opts, err
}
