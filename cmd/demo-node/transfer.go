package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

type importCmd struct {
	File    string   `arg:"" help:"JSON Lines, concatenated JSON objects or one array of them, in UTF-8; - is standard input."`
	Key     string   `required:"" placeholder:"FIELD" help:"The field that holds each record's key, a string or a number. A nested one is named as in customer.id."`
	SortKey []string `placeholder:"FIELD" help:"The field that orders the records with one key: numbers by value, strings by their bytes. Several fields make a tuple."`
	clientFlags
}

func (*importCmd) Help() string {
	return "Of records with the same key and sort key the last wins, so running it again is harmless. It stops at the first bad record, having stored all those before it."
}

func (c *importCmd) Run(ctx context.Context, out *terminal.Output) error {
	file, name, size, err := openInput(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	var input io.Reader = file
	if size == 0 {
		input = terminal.Interruptible(ctx, file)
	}
	return c.withClient(ctx, func(cl *client.Client) error {
		progress := terminal.NewProgress(os.Stderr, input, size)
		n, err := jsonl.Import(ctx, cl, progress, c.Key, func(n jsonl.Imported) { progress.Show(n.Stored) }, c.SortKey...)
		progress.Clear()
		if err != nil {
			return err
		}
		if n.Stored == 0 {
			say("%s has no records", name)
		}
		fmt.Fprintln(out, n)
		return nil
	})
}

type exportCmd struct {
	clientFlags
	listFlags
}

func (*exportCmd) Help() string {
	return "Only a range table's rows come in a useful order. Those that hold plain bytes, as put and incr write them, are counted on standard error unless --all includes them."
}

func (c *exportCmd) Run(ctx context.Context, out *terminal.Output) error {
	return c.withClient(ctx, func(cl *client.Client) error { return c.list(out, cl.Scan(ctx)) })
}

// listFlags belong to the commands that print a scan's rows.
type listFlags struct {
	All bool `help:"Print every row, plain values too, as {\"key\":...,\"document\":...} or {\"key\":...,\"value\":...}, with \"sort\" if it has a sort key."`
}

func (f *listFlags) list(out *terminal.Output, rows iter.Seq2[client.Item, error]) error {
	write := jsonl.WriteDocs
	if f.All {
		write = jsonl.WriteRows
	}
	n, err := write(out, rows)
	if n.Plain > 0 && !out.Unwanted() {
		say("skipped %s of plain bytes, not documents, such as %.60q; --all prints every row", count(n.Plain, "row"), n.PlainKeys)
	}
	return err
}
