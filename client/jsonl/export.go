package jsonl

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onehop-go/onehop/client"
)

// maxNamed is how many of the rows left out an export names.
const maxNamed = 3

// Exported counts an export's work.
type Exported struct {
	Written   int
	Plain     int      // rows left out because they hold plain bytes, not a document
	PlainKeys []string // the first few of those
}

// Export writes every document to w as a line of JSON, in the order of
// [client.Client.Scan]; see [ToJSON] for the types that JSON lacks. It is not a
// snapshot: a row written meanwhile may appear in either state.
//
// Rows of plain bytes are left out and counted; [ExportRows] includes them.
// Documents with no JSON form do not stop the others from being written, and
// are reported by the error.
func Export(ctx context.Context, c *client.Client, w io.Writer) (Exported, error) {
	return export(c.Scan(ctx), w, false)
}

// ExportRows is [Export] for every row, whatever it holds. Each line is an
// object with the fields "key" and either "document" or "value". A key or
// value that is not UTF-8 comes as "key_base64" or "value_base64" instead.
//
// A row with a sort key also has "sort": its value, or an array for a tuple.
// Where JSON cannot tell that from another key, as with a time and its text,
// "sort_base64" has the key's encoding.
func ExportRows(ctx context.Context, c *client.Client, w io.Writer) (Exported, error) {
	return export(c.Scan(ctx), w, true)
}

// WriteDocs is [Export] for the rows of any scan.
func WriteDocs(w io.Writer, rows iter.Seq2[client.Item, error]) (Exported, error) {
	return export(rows, w, false)
}

// WriteRows is [ExportRows] for the rows of any scan.
func WriteRows(w io.Writer, rows iter.Seq2[client.Item, error]) (Exported, error) {
	return export(rows, w, true)
}

func export(rows iter.Seq2[client.Item, error], w io.Writer, withKeys bool) (Exported, error) {
	var (
		n        Exported
		out      = bufio.NewWriterSize(w, chunkSize)
		unpacker = newUnpacker()
		sorts    = newUnpacker()
		unfit    int
		failure  error
	)
	for row, err := range rows {
		if err != nil {
			if failure = err; n.Written > 0 {
				failure = fmt.Errorf("the output is incomplete, at %d rows: %w", n.Written, err)
			}
			unfit = 0
			break
		}
		var line []byte
		switch {
		case row.Document:
			line, err = unpacker.line(row.Value)
		case !withKeys:
			if n.Plain++; n.Plain <= maxNamed {
				n.PlainKeys = append(n.PlainKeys, row.Key)
			}
			continue
		}
		if err != nil {
			if unfit++; unfit == 1 {
				if row.Sort != "" {
					err = fmt.Errorf("sort key %v: %w", row.Sort, err)
				}
				failure = fmt.Errorf("key %q: %w", row.Key, err)
			}
			continue
		}
		if withKeys {
			line = appendRow(out.AvailableBuffer(), row, line, sorts)
		}
		if _, err := out.Write(line); err != nil {
			return n, err
		}
		n.Written++
	}
	if err := out.Flush(); err != nil {
		return n, err
	}
	if unfit > 0 {
		return n, fmt.Errorf("%d of %d rows were left out, the first at %w", unfit, n.Written+unfit, failure)
	}
	return n, failure
}

// appendRow wraps a row with its key. If it is a document, docLine is its JSON.
func appendRow(dst []byte, row client.Item, docLine []byte, sorts *unpacker) []byte {
	dst = appendField(append(dst, '{'), "key", []byte(row.Key))
	if row.Sort != "" {
		dst = appendSort(dst, row.Sort, sorts)
	}
	if row.Document {
		dst = append(append(dst, `,"document":`...), docLine[:len(docLine)-1]...)
	} else {
		dst = appendField(append(dst, ','), "value", row.Value)
	}
	return append(dst, "}\n"...)
}

func appendField(dst []byte, name string, value []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if !utf8.Valid(value) {
		return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), value), '"')
	}
	dst, _ = jsontext.AppendQuote(append(dst, `":`...), value) // fails only on invalid UTF-8
	return dst
}
