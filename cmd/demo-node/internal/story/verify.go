package story

import (
	"context"
	"fmt"
	"iter"
	"maps"

	"github.com/onehop-go/onehop/client"
)

// A Verdict compares what the cluster holds with what was written to it.
type Verdict struct {
	Calls    Tally // of the whole run
	Loaded   int   // rows of the input that are intact
	Written  int   // rows and counters of the callers that are exact
	Missing  int
	Damaged  int // rows with another value
	Unwanted int // rows that nobody wrote, or that came twice
}

// Err returns nil only if every row and every call checked out.
func (v Verdict) Err() error {
	switch {
	case v.Calls.First != nil:
		return fmt.Errorf("%d calls failed and %d got a wrong answer; the first: %w", v.Calls.Errors, v.Calls.Wrong, v.Calls.First)
	case v.Missing+v.Damaged+v.Unwanted > 0:
		return fmt.Errorf("%d rows are missing, %d differ and %d should not be there", v.Missing, v.Damaged, v.Unwanted)
	}
	return nil
}

// Verify stops the callers and reads back every row.
func (s *Story) Verify(ctx context.Context) (Verdict, error) {
	calls := s.load.stop()
	written := make(map[string]int64)
	for _, own := range s.load.written {
		maps.Copy(written, own)
	}
	v, err := compare(s.app.Scan(ctx), s.rows, written)
	v.Calls = calls
	return v, err
}

func compare(held iter.Seq2[client.Item, error], rows *Rows, written map[string]int64) (Verdict, error) {
	var v Verdict
	seen := make(map[string]bool, len(rows.keys)+len(written))
	for item, err := range held {
		if err != nil {
			return v, err
		}
		_, loaded := rows.sums[item.Key]
		want, own := written[item.Key]
		switch {
		case seen[item.Key] || !loaded && !own:
			v.Unwanted++
			continue
		case item.Document && rows.matches(item.Key, item.Value):
			v.Loaded++
		case own && holds(item.Value, want):
			v.Written++
		default:
			v.Damaged++
		}
		seen[item.Key] = true
	}
	v.Missing = len(rows.keys) + len(written) - len(seen)
	return v, nil
}
