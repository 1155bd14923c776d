package jsonl

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/client"
)

// A table takes batches after a random delay, so that they overtake each other.
type table struct {
	mu     sync.Mutex
	rng    *rand.Rand
	rows   map[string]string
	refuse string // a key whose write fails
}

func newTable() *table { return &table{rng: rand.New(rand.NewPCG(1, 2)), rows: map[string]string{}} }

func (tb *table) put(_ context.Context, items []client.Item) (replaced int, err error) {
	tb.mu.Lock()
	delay := time.Duration(tb.rng.IntN(1000)) * time.Millisecond
	tb.mu.Unlock()
	time.Sleep(delay)

	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, item := range items {
		if item.Key == tb.refuse {
			err = &client.BatchError{Failed: map[string]error{item.Key: client.ErrUnavailable}}
			continue
		}
		if _, ok := tb.rows[item.Key]; ok {
			replaced++
		}
		tb.rows[item.Key] = string(item.Value)
	}
	return replaced, err
}

func (tb *table) load(ctx context.Context, text string) (Imported, error) {
	return (&importer{put: tb.put}).run(ctx, NewReader(strings.NewReader(text), "id"))
}

func numbered(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "{\"id\":%d}\n", i)
	}
	return text.String()
}

func TestTheLastRecordWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 30000
		var text strings.Builder
		rng, want := rand.New(rand.NewPCG(3, 4)), map[string]string{}
		for i := range records {
			key := fmt.Sprint(rng.IntN(8000))
			want[key] = fmt.Sprintf(`{"id":%s,"n":%d}`, key, i)
			text.WriteString(want[key])
		}
		tb := newTable()
		for _, replaced := range []int{records - len(want), records} {
			if n, err := tb.load(t.Context(), text.String()); err != nil || n != (Imported{records, replaced}) {
				t.Fatalf("got %v, %v; want %d replaced", n, err, replaced)
			}
			for key, doc := range want {
				if got, err := ToJSON([]byte(tb.rows[key])); string(got) != doc {
					t.Fatalf("got %s, %v; want %s", got, err, doc)
				}
			}
		}
	})
}

func TestEverythingBeforeABadRecordIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := newTable()
		n, err := tb.load(t.Context(), numbered(0, 5000)+"{}\n"+numbered(5000, 6000))
		wantError(t, err, "line 5001", "5000 rows stored")
		if n.Stored != 5000 || len(tb.rows) != 5000 {
			t.Errorf("reported %d rows and stored %d, want 5000", n.Stored, len(tb.rows))
		}
	})
}

func TestOnlyASureImportSaysThatNothingWasStored(t *testing.T) {
	_, err := newTable().load(t.Context(), "{}")
	wantError(t, err, "line 1", "nothing was stored")

	unanswered := func(context.Context, []client.Item) (int, error) { return 0, client.ErrOutcomeUnknown }
	_, err = (&importer{put: unanswered}).run(t.Context(), NewReader(strings.NewReader(numbered(0, 3)), "id"))
	wantError(t, err, "0 rows are known to be stored")
}

func TestAFailedWriteStopsTheImport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := newTable()
		tb.refuse = "10"
		n, err := tb.load(t.Context(), numbered(0, 50000))
		if _, ok := errors.AsType[*client.BatchError](err); !ok || n.Stored != len(tb.rows) || n.Stored > 25000 {
			t.Errorf("got %v, %v, with %d rows in the table", n, err, len(tb.rows))
		}
	})
}

func TestCancellingStopsTheImport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := (&importer{put: newTable().put}).run(ctx, NewReader(&endless{text: numbered(0, 9000)}, "id"))
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}

func scan(end error, items ...client.Item) iter.Seq2[client.Item, error] {
	return func(yield func(client.Item, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if end != nil {
			yield(client.Item{}, end)
		}
	}
}

func TestExportAccountsForEveryRow(t *testing.T) {
	var (
		doc    = client.Item{Key: "d", Value: []byte("\x81\xa1a\x01"), Document: true}
		unfit  = client.Item{Key: "u", Value: []byte("\x91\xa1\xff"), Document: true}
		plain  = client.Item{Key: "p", Value: []byte("say \"hi\"")}
		binary = client.Item{Key: "\xff", Value: []byte{0xfe}}
	)
	for name, tc := range map[string]struct {
		rows      iter.Seq2[client.Item, error]
		withKeys  bool
		want      string
		plain     int
		wantError string
	}{
		"plain bytes are counted": {rows: scan(nil, plain, doc, binary), want: `{"a":1}` + "\n", plain: 2},
		"with keys": {rows: scan(nil, plain, doc, binary), withKeys: true, want: `{"key":"p","value":"say \"hi\""}` + "\n" +
			`{"key":"d","document":{"a":1}}` + "\n" + `{"key_base64":"/w==","value_base64":"/g=="}` + "\n"},
		"no JSON form": {rows: scan(nil, unfit, doc), want: `{"a":1}` + "\n", wantError: `1 of 2 rows were left out, the first at key "u"`},
		"scan fails":   {rows: scan(client.ErrUnavailable, doc), want: `{"a":1}` + "\n", wantError: "incomplete"},
	} {
		var out strings.Builder
		n, err := export(tc.rows, &out, tc.withKeys)
		if out.String() != tc.want || n.Plain != tc.plain || n.Written != strings.Count(tc.want, "\n") || (err == nil) != (tc.wantError == "") {
			t.Errorf("%s: got %q, %+v, %v", name, out.String(), n, err)
		} else if err != nil {
			wantError(t, err, tc.wantError)
		}
	}
}
