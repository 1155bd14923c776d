package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

type importCmd struct {
	File string `arg:"" help:"JSON Lines, concatenated JSON objects or one array of them, in UTF-8; - is standard input."`
	Key  string `required:"" placeholder:"FIELD" help:"The top-level field that holds each record's key, a string or a number."`
	clientFlags
}

func (*importCmd) Help() string {
	return "Of records with the same key the last wins, so running it again is harmless. It stops at the first bad record, having stored all those before it."
}

func (c *importCmd) Run(ctx context.Context, out *terminal.Output) error {
	file, size, err := openInput(c.File)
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
		n, err := jsonl.Import(ctx, cl, progress, c.Key, func(n jsonl.Imported) { progress.Show(n.Stored) })
		progress.Clear()
		if err == nil {
			fmt.Fprintln(out, n)
		}
		return err
	})
}

// openInput opens a file, or standard input for "-". The size is 0 for a stream.
func openInput(name string) (file *os.File, size int64, err error) {
	if name == "-" {
		return os.Stdin, 0, nil
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
	case info.IsDir():
		return nil, 0, fmt.Errorf("%s is a folder; name a file of JSON", name)
	case info.Mode().IsRegular():
		size = info.Size()
	}
	file, err = os.Open(name)
	return file, size, err
}

type exportCmd struct {
	clientFlags
	All bool `help:"Print every row, plain values too, as {\"key\":...,\"document\":...} or {\"key\":...,\"value\":...}."`
}

func (*exportCmd) Help() string {
	return "Rows come in no useful order. Those that hold plain bytes, as put and incr write them, are counted on standard error unless --all includes them."
}

func (c *exportCmd) Run(ctx context.Context, out *terminal.Output) error {
	export := jsonl.Export
	if c.All {
		export = jsonl.ExportRows
	}
	return c.withClient(ctx, func(cl *client.Client) error {
		n, err := export(ctx, cl, out)
		if n.Plain > 0 && !out.Unwanted() {
			say("skipped %s of plain bytes, not documents, such as %.60q; --all exports every row", count(n.Plain, "row"), n.PlainKeys)
		}
		return err
	})
}
