package jsonl

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/onehop-go/onehop/transport/protocol"
)

func readKeys(r io.Reader) ([]string, error) {
	var keys []string
	for records := NewReader(r, "id"); ; {
		key, _, err := records.Next()
		if errors.Is(err, io.EOF) {
			return keys, nil
		} else if err != nil {
			return keys, err
		}
		keys = append(keys, key)
	}
}

// bothWays reads text whole and a byte at a time, which must come to the same.
func bothWays(t *testing.T, text string) ([]string, error) {
	t.Helper()
	keys, err := readKeys(iotest.DataErrReader(strings.NewReader(text)))
	slowKeys, slowErr := readKeys(iotest.OneByteReader(strings.NewReader(text)))
	if !slices.Equal(keys, slowKeys) || (err == nil) != (slowErr == nil) {
		t.Errorf("%q: got %q, %v whole, but %q, %v in pieces", text, keys, err, slowKeys, slowErr)
	}
	return keys, err
}

var layouts = map[string]string{
	"lines":        "{\"id\":\"a\"}\n{\"id\":2}\n",
	"windows":      "\ufeff{\"id\":\"a\"}\r\n\r\n{\"id\":2}",
	"concatenated": "{\n\t\"sub\": {\"id\": 9},\n\t\"id\": \"a\"\n}{\"\\u0069d\":2.0}",
	"array":        " [{\"id\":\"\\u0061\"},\n{\"x\":\"id\",\"id\":2}]\n",
}

func TestLayouts(t *testing.T) {
	for name, text := range layouts {
		if keys, err := bothWays(t, text); err != nil || !slices.Equal(keys, []string{"a", "2"}) {
			t.Errorf("%s: got %q, %v", name, keys, err)
		}
	}
	for _, text := range []string{"", "\n", "\ufeff", "[]"} {
		if keys, err := bothWays(t, text); err != nil || keys != nil {
			t.Errorf("%q: got %q, %v; want no records", text, keys, err)
		}
	}
}

func TestNumbersAsKeys(t *testing.T) {
	keys, err := bothWays(t, `{"id":18446744073709551615}{"id":-5}{"id":1.50}{"id":1e3}`)
	if want := []string{"18446744073709551615", "-5", "1.5", "1000"}; err != nil || !slices.Equal(keys, want) {
		t.Errorf("got %q, %v; want %q", keys, err, want)
	}
}

func TestErrorsSayWhereAndWhy(t *testing.T) {
	const good = "{\"id\":1}\n"
	for name, tc := range map[string]struct{ text, where, why string }{
		"missing key":  {good + "\n{\"ID\":2}", "line 3 (record 2)", `"id" is missing from ` + "`" + `{"ID":2}`},
		"null key":     {good + `{"id":null}`, "line 2 (record 2)", "is null"},
		"long key":     {`{"id":"` + strings.Repeat("k", protocol.MaxKey+1) + `"}`, "line 1 (record 1)", "4 KiB"},
		"not object":   {"[\n" + good + ",[]]", "line 3 (record 2)", "is an array"},
		"cut line":     {good + "{\"id\":2,\n" + good, "line 2 (record 2, read up to line 3)", "not valid JSON"},
		"cut array":    {"[" + good, "record 2", "cut short"},
		"stray text":   {good + good + "oops", "line 3 (record 3)", "not valid JSON"},
		"fenced":       {"```json\n" + good + "```\n", "line 1 (record 1)", "Markdown fence"},
		"far down":     {strings.Repeat(good, 20000) + "{\n\"id\":1e999}", "line 20001 (record 20001, read up to line 20002)", "exactly"},
		"too deep":     {`{"id":1,"x":` + nested(protocol.MaxDepth) + `}`, "line 1 (record 1)", "128 deep"},
		"UTF-16":       {"\xff\xfe{\x00}\x00", "line 1", "UTF-16"},
		"plain UTF-16": {"\x00{\x00}", "line 1", "UTF-16"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := bothWays(t, tc.text)
			wantError(t, err, tc.where, tc.why)
		})
	}
}

func TestAFailedReadIsNotTheEnd(t *testing.T) {
	_, err := readKeys(io.MultiReader(strings.NewReader(`{"id":1}`), iotest.ErrReader(iotest.ErrTimeout)))
	if !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %v, want the reader's error", err)
	}
}

// endless repeats a text for ever, and counts what was read of it.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func FuzzReader(f *testing.F) {
	for _, text := range layouts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := bothWays(t, text)
		if err == nil {
			return
		}
		bad, ok := errors.AsType[*RecordError](err)
		if !ok || bad.Record != len(keys)+1 || bad.Line < 1 || bad.Found < bad.Line || bad.Found > strings.Count(text, "\n")+1 {
			t.Fatalf("%q: after %d records, got %v", text, len(keys), err)
		}
	})
}

func BenchmarkReader(b *testing.B) {
	const record = `{"id":"order-000123","customer":"Zoë Müller","total":129.95,"paid":true,"items":[{"sku":"tea-01","count":3}]}` + "\n"
	records := NewReader(&endless{text: strings.Repeat(record, 1000)}, "id")
	b.SetBytes(int64(len(record)))
	for b.Loop() {
		if _, _, err := records.Next(); err != nil {
			b.Fatal(err)
		}
	}
}
