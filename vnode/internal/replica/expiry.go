package replica

import (
	"bytes"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// A read never returns an expired row. The sweep only frees the room of rows
// that nobody reads, so it is slow and steady.
const (
	sweepInterval = 5 * time.Second
	sweepPause    = 4 * time.Millisecond // after each pageRows rows
)

// expiry tracks when a range next has a row to sweep. Zero means never.
type expiry struct {
	due   int64 // no row expires earlier
	fresh int64 // the same, of the rows written or seen since the sweep began
}

func (e *expiry) note(expires int64) {
	for _, t := range []*int64{&e.due, &e.fresh} {
		if expires != 0 && (*t == 0 || expires < *t) {
			*t = expires
		}
	}
}

func (s *Set) expiryLoop() {
	for sleep(s.ctx, sweepInterval) {
		s.forgetResults()
		var due []*replica
		now := s.Clock.Now()
		s.eachLed(func(r *replica) {
			if r.expiry.due != 0 && r.expiry.due <= now {
				due, r.expiry.fresh = append(due, r), 0
			}
		})
		rows := 0
		for _, r := range due {
			s.sweep(r, &rows)
		}
	}
}

// sweep gives up if the range changes, and the next sweep starts over.
func (s *Set) sweep(r *replica, rows *int) {
	for span := r.Span; span.Start < span.End; {
		committed := make(outcomes, 1)
		waits, from := 0, span.Start
		span.Start = span.End
		s.leading(from, func(now *replica) {
			if now != r || r.primary.phase != serving || r.primary.stalled {
				return
			}
			next, ok := s.liveRows(r, ring.Span{Start: from, End: span.End}, func(_ []byte, row store.Row) bool {
				r.expiry.note(row.Expires)
				*rows++
				return true
			})
			if !ok {
				return
			}
			if span.Start = next; next == span.End {
				r.expiry.due = r.expiry.fresh
			}
			if p := r.primary; p.lastDelete > p.committed && len(p.pending) > 0 {
				s.await(r, []byte(from), committed)
				waits++
			}
		})
		if committed.wait(s.ctx.Done(), waits) != "" {
			return
		}
		for ; *rows >= pageRows; *rows -= pageRows {
			sleep(s.ctx, sweepPause)
		}
	}
}

// liveRows visits a page of a span's rows, and orders deletes for those that
// have expired. It returns where it stopped, and whether the store is sound.
func (s *Set) liveRows(r *replica, span ring.Span, visit func([]byte, store.Row) bool) (next string, ok bool) {
	var expired [][]byte
	next, now, rows := span.End, s.Clock.Now(), 0
	err := s.Store.Scan([]byte(span.Start), []byte(span.End), func(key []byte, row store.Row) bool {
		more := true
		if row.Expires != 0 && row.Expires <= now {
			expired = append(expired, bytes.Clone(key))
		} else {
			more = visit(key, row)
		}
		if rows++; more && rows < pageRows {
			return true
		}
		next = after(key)
		return false
	})
	ok = s.check(err) == nil
	for _, key := range expired {
		ok = ok && s.order(r, &entry{key: key, action: remove}, nil)
	}
	return next, ok
}
