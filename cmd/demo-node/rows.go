package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
	"github.com/onehop-go/onehop/transport/protocol"
)

type keyArg struct {
	Key string `arg:"" help:"The row's key. Put -- before one that starts with a hyphen."`
}

// withRow runs use with the partition and the sort key of the row that was named.
func (f *clientFlags) withRow(ctx context.Context, args *rowArgs, use func(client.Partition, client.SortKey) error) error {
	return f.withClient(ctx, func(cl *client.Client) error {
		defer f.sayIfWaiting("")()
		p, sort, err := args.row(ctx, cl)
		if err != nil {
			return err
		}
		return use(p, sort)
	})
}

type putCmd struct {
	rowArgs
	Value string `arg:"" help:"The value, or - to read it from standard input."`
	clientFlags
	TTL      *time.Duration `placeholder:"DURATION" help:"Delete the row after this long, such as 90s or 24h."`
	IfAbsent bool           `help:"Fail if the key has a row already."`
	Document bool           `help:"The value is JSON; store it as a document."`
}

func (c *putCmd) Validate() error {
	if c.TTL == nil {
		return c.clientFlags.Validate()
	}
	return cmp.Or(c.clientFlags.Validate(), atLeast("--ttl", *c.TTL, time.Millisecond))
}

func (c *putCmd) Run(ctx context.Context) error {
	value, err := c.value(ctx)
	if err != nil {
		return err
	}
	var opts []client.WriteOption
	if c.TTL != nil {
		opts = append(opts, client.TTL(*c.TTL))
	}
	if c.IfAbsent {
		opts = append(opts, client.IfAbsent())
	}
	return c.withRow(ctx, &c.rowArgs, func(p client.Partition, sort client.SortKey) error {
		if c.Document {
			err = client.PutDocAt(ctx, p, sort, msgpack.RawMessage(value), opts...)
		} else {
			err = p.Put(ctx, sort, value, opts...)
		}
		if errors.Is(err, client.ErrConflict) {
			return fmt.Errorf("%s has a row already; nothing changed", c.name(sort))
		}
		return err
	})
}

func (c *putCmd) value(ctx context.Context) (value []byte, err error) {
	value = []byte(c.Value)
	if c.Value == "-" {
		value, err = io.ReadAll(io.LimitReader(terminal.Interruptible(ctx, stdin()), protocol.MaxValue+1))
	}
	switch {
	case err != nil:
		return nil, err
	case len(value) > protocol.MaxValue:
		return nil, fmt.Errorf("the value is larger than the limit of %d MiB; split it over several keys", protocol.MaxValue>>20)
	case c.Document:
		return jsonl.FromJSON(value)
	}
	return value, nil
}

type getCmd struct {
	rowArgs
	clientFlags
}

func (c *getCmd) Run(ctx context.Context, out *terminal.Output) error {
	return c.withRow(ctx, &c.rowArgs, func(p client.Partition, sort client.SortKey) error {
		item, err := p.GetItem(ctx, sort)
		if errors.Is(err, client.ErrNotFound) {
			return fmt.Errorf("%s not found%s", c.name(sort), sortKeyHint(ctx, p, sort))
		} else if err != nil {
			return err
		}
		value := item.Value
		if item.Document {
			if value, err = jsonl.ToJSON(value); err != nil {
				return err
			}
		}
		// A terminal's next prompt needs a line of its own; a pipe needs the exact bytes.
		if item.Document || terminal.Is(out.File) && !bytes.HasSuffix(value, []byte{'\n'}) {
			value = append(value, '\n')
		}
		_, err = out.Write(value)
		return err
	})
}

type delCmd struct {
	rowArgs
	clientFlags
}

func (c *delCmd) Run(ctx context.Context) error {
	return c.withRow(ctx, &c.rowArgs, func(p client.Partition, sort client.SortKey) error {
		if err := p.Delete(ctx, sort); err != nil {
			return err
		}
		if hint := sortKeyHint(ctx, p, sort); hint != "" {
			say("%s keeps its other rows%s", c.name(sort), hint)
		}
		return nil
	})
}

type incrCmd struct {
	rowArgs
	N string `arg:"" optional:"" default:"1" help:"How much to add, which may be negative. By default ${default}. A missing key counts as 0."`
	clientFlags

	delta int64
}

func (c *incrCmd) Validate() (err error) {
	if c.delta, err = strconv.ParseInt(c.N, 10, 64); err != nil {
		return fmt.Errorf("the amount must be a whole number that fits in 64 bits, not %q", c.N)
	}
	return c.clientFlags.Validate()
}

func (c *incrCmd) Run(ctx context.Context, out *terminal.Output) error {
	return c.withRow(ctx, &c.rowArgs, func(p client.Partition, sort client.SortKey) error {
		n, err := p.Incr(ctx, sort, c.delta)
		if err == nil {
			fmt.Fprintln(out, n)
		}
		return err
	})
}
