package main

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/client/query"
	"github.com/onehop-go/onehop/transport/value"
)

// groupLine has what was asked for, and the count if that is nothing else.
func (c *queryCmd) groupLine(g query.Group) client.Item {
	var line object
	if len(c.GroupBy) > 0 {
		line = line.with("group", byField(c.GroupBy, g.Key))
	}
	columns := c.columns()
	if c.Count || len(columns) == 0 {
		line = line.with("count", value.Int(g.Count).AppendMsgpack(nil))
	}
	for _, col := range columns {
		line, g.Values = line.with(col.name, byField(col.fields, g.Values)), g.Values[len(col.fields):]
	}
	return client.Item{Key: "of a group", Value: line.pack(), Document: true}
}

// byField packs the value of one field as it is, and those of several as an object.
func byField(fields []string, values []query.Value) []byte {
	if len(fields) == 1 {
		return values[0].AppendMsgpack(nil)
	}
	var o object
	for i, field := range fields {
		if slices.Index(fields, field) == i {
			o = o.with(field, values[i].AppendMsgpack(nil))
		}
	}
	return o.pack()
}

// An object is a msgpack map that keeps the order of its members: names and values by turns.
type object [][]byte

func (o object) with(name string, packed []byte) object {
	return append(o, value.Text(name).AppendMsgpack(nil), packed)
}

func (o object) pack() []byte {
	n := len(o) / 2
	return slices.Concat(append([][]byte{{msgpcode.Map16, byte(n >> 8), byte(n)}}, o...)...)
}

// printResults prints the document that line makes of each result.
func printResults[T any](out io.Writer, results iter.Seq2[T, error], line func(T) client.Item) error {
	var failure error
	n, err := jsonl.WriteDocs(out, func(yield func(client.Item, error) bool) {
		for result, err := range results {
			if failure = err; err != nil || !yield(line(result), nil) {
				return
			}
		}
	})
	if failure != nil && n.Written > 0 {
		return fmt.Errorf("%w; the %s printed are not the whole result", failure, count(n.Written, "line"))
	}
	return cmp.Or(failure, err)
}
