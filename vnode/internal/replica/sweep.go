package replica

import (
	"bytes"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// The sweep reads through ranges, slowly and steadily, to measure them and to
// free the room of expired rows that nobody reads. A read never returns one.
const (
	sweepInterval = time.Second
	expiryRounds  = 5                    // intervals between looks for expired rows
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

func (s *Set) sweepLoop() {
	for round := 1; sleep(s.ctx, sweepInterval); round++ {
		var expired int64 // rows that expire by then
		if round%expiryRounds == 0 {
			expired = s.Clock.Now()
			s.forgetResults()
		}
		var due []*replica
		s.eachLed(func(r *replica) {
			if r.expiry.due != 0 && r.expiry.due <= expired || r.size.stale(s.tableOf(r).SplitSize) {
				due = append(due, r)
			}
		})
		rows := 0
		for _, r := range due {
			s.sweep(r, &rows)
		}
	}
}

// tableOf returns the first table on a range's ring. The caller holds s.mu.
func (s *Set) tableOf(r *replica) ring.Table { return s.topo.TableAt(s.topo.Locate([]byte(r.Start))) }

// sweep gives up if the range changes, and the next sweep starts over.
func (s *Set) sweep(r *replica, rows *int) {
	var tape tape
	for span := r.Span; span.Start < span.End; {
		var committed outcomes
		from := span.Start
		span.Start = span.End
		s.leading(from, func(now *replica) {
			if now != r || r.primary.phase != serving || r.primary.stalled {
				return
			}
			if from == r.Start {
				r.expiry.fresh, tape = 0, r.size.begin(s.tableOf(r))
			}
			next, ok := s.liveRows(r, ring.Span{Start: from, End: span.End}, func(key []byte, row store.Row) bool {
				tape.add(key, len(row.Value))
				r.expiry.note(row.Expires)
				*rows++
				return true
			})
			if !ok {
				return
			}
			if span.Start = next; next == span.End {
				r.expiry.due = r.expiry.fresh
				r.size.end(&tape, r.Start)
			}
			if p := r.primary; p.lastDelete > p.committed && len(p.pending) > 0 {
				committed = make(outcomes, 1)
				s.await(r, []byte(from), committed)
			}
		})
		if committed.wait(s.ctx.Done(), cap(committed)) != "" {
			return
		}
		for ; *rows >= pageRows; *rows -= pageRows {
			sleep(s.ctx, sweepPause)
		}
	}
}

// liveRows visits a page of a span's rows, and orders deletes for those that
// have expired, or whose table is dropped. It returns where it stopped, and whether the store is sound.
func (s *Set) liveRows(r *replica, span ring.Span, visit func([]byte, store.Row) bool) (next string, ok bool) {
	var expired [][]byte
	next, now, rows := span.End, s.Clock.Now(), 0
	err := s.Store.Scan([]byte(span.Start), []byte(span.End), func(key []byte, row store.Row) bool {
		more := true
		if _, live := s.topo.TableOf(key); !live || row.Expires != 0 && row.Expires <= now {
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
