package jsonl_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// BenchmarkTransfer compares import and export with PutMany of the same
// documents, on the fastest cluster there is: one node in memory.
func BenchmarkTransfer(b *testing.B) {
	const count = 50000
	ctx := b.Context()
	node, err := vnode.Start(ctx, vnode.Config{Name: "a", Listen: "127.0.0.1:0", Store: vnode.Memory, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer node.Close()
	if err := node.Init(ctx); err != nil {
		b.Fatal(err)
	}
	if err := (admin.Cluster{Seeds: []string{node.Addr()}}).CreateTable(ctx, ring.TableSpec{Name: "big"}); err != nil {
		b.Fatal(err)
	}
	c, err := client.Dial(ctx, []string{node.Addr()})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()

	var text []byte
	rows := make(map[string][]byte, count)
	for i := range count {
		key := fmt.Sprintf("order-%06d", i)
		line := fmt.Appendf(nil, `{"id":%q,"customer":"Zoë Müller","total":129.95,"paid":true,"items":[{"sku":"tea-01","count":3}]}`+"\n", key)
		text = append(text, line...)
		if rows[key], err = jsonl.FromJSON(line); err != nil {
			b.Fatal(err)
		}
	}
	load := func() error {
		_, err := jsonl.Import(ctx, c, bytes.NewReader(text), "id", nil)
		return err
	}
	measure := func(name string, transfer func() error) {
		b.Run(name, func(b *testing.B) {
			if err := load(); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				if err := transfer(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "rows/s")
		})
	}
	measure("PutMany", func() error { return c.PutMany(ctx, rows) })
	measure("Import", load)
	measure("ImportOnePartition", func() error {
		_, err := jsonl.Import(ctx, c.Table("big"), bytes.NewReader(text), "customer", nil, "id")
		return err
	})
	measure("Export", func() error {
		_, err := jsonl.Export(ctx, c, io.Discard)
		return err
	})
}

// BenchmarkConvert times the conversions alone, for records of several kinds.
func BenchmarkConvert(b *testing.B) {
	text := func(part string) string { return `"` + strings.Repeat(part, 4096/len(part)) + `"` }
	for _, kind := range []struct{ name, field string }{
		{"short", `"Zoë Müller"`},
		{"nested", "[" + strings.Repeat(`{"sku":"tea-01","count":3,"price":12.5,"note":"leave at the door"},`, 60) + "null]"},
		{"sentences", "[" + strings.Repeat(`"`+strings.Repeat("some words ", 15)+`",`, 24) + "null]"},
		{"base64", text("b25lIGhvcA")},
		{"prose", text(`A row has one owner, which is called its \"primary\", and a few copies.\n`)},
		{"japanese", text("行には所有者が一つあります。")},
		{"escaped", text(`\u884c\u306b\u306f`)},
	} {
		record := []byte(`{"id":"order-000123","n":123,"field":` + kind.field + "}\n")
		doc, err := jsonl.FromJSON(record)
		if err != nil {
			b.Fatal(err)
		}
		count := 4 << 20 / len(record)
		input := bytes.Repeat(record, count)
		b.Run("Read/"+kind.name, func(b *testing.B) {
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				records := jsonl.NewReader(bytes.NewReader(input), "id")
				for range count {
					if _, _, err := records.Next(); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
		rows := func(yield func(client.Item, error) bool) {
			for range count {
				if !yield(client.Item{Value: doc, Document: true}, nil) {
					return
				}
			}
		}
		b.Run("Write/"+kind.name, func(b *testing.B) {
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				if _, err := jsonl.WriteDocs(io.Discard, rows); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
