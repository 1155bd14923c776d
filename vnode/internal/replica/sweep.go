package replica

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// The sweep reads through ranges, slowly and steadily, to measure them and to
// free the room of expired rows that nobody reads. A read never returns one.
const (
	sweepInterval = time.Second
	expiryRounds  = 5                    // intervals between looks for expired rows
	sweepPause    = 4 * time.Millisecond // after each pageRows rows
	usualRowBytes = 1 << 10              // a larger row counts as several, as it takes longer to read
	// A busy node reads only so many rows to renew sizes that no split waits for.
	// That keeps up with writes, which need two as a range grows.
	measuredPerRequest = 4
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
	for round := 1; wait.For(s.ctx, sweepInterval); round++ {
		var expired int64 // rows that expire by then
		if round%expiryRounds == 0 {
			expired = s.Clock.Now()
			s.forgetResults()
		}
		var due, stale []*replica
		s.eachLed(func(r *replica) {
			splitSize := s.tableOf(r).SplitSize
			outdated := r.size.stale(splitSize)
			if outdated && (splitSize > 0 || !r.size.measured) || r.expiry.due != 0 && r.expiry.due <= expired || r.primary.search != searched {
				due = append(due, r)
			} else if outdated {
				stale = append(stale, r)
			}
		})
		var read sweeping
		for _, r := range due {
			s.sweep(r, &read)
		}
		rand.Shuffle(len(stale), func(i, j int) { stale[i], stale[j] = stale[j], stale[i] })
		for _, r := range stale {
			if s.inDemand() && read.rows >= measuredPerRequest*s.demand.Load() {
				break
			}
			s.sweep(r, &read)
		}
	}
}

// sweeping counts what one round has read.
type sweeping struct {
	rows int64
	page int // since the last pause, in rows of usual size
}

// tableOf returns the first table on a range's ring. The caller holds s.mu.
func (s *Set) tableOf(r *replica) ring.Table { return s.topo.TableAt(s.topo.Locate([]byte(r.Start))) }

// sweep gives up if the range changes, and the next sweep starts over.
func (s *Set) sweep(r *replica, read *sweeping) {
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
				r.primary.search = max(r.primary.search, searching)
			}
			rest, ok := s.liveRows(r, ring.Span{Start: from, End: span.End}, false, func(key []byte, row store.Row) bool {
				if read.page >= pageRows {
					return false
				}
				tape.add(key, len(row.Value))
				r.expiry.note(row.Expires)
				read.rows, read.page = read.rows+1, read.page+1+len(row.Value)/usualRowBytes
				if r.primary.search == searching {
					s.foundChore(r, key, row)
				}
				return true
			})
			if !ok {
				return
			}
			if span = rest; span.Start == span.End {
				r.expiry.due = r.expiry.fresh
				r.size.end(&tape, r.Start)
				if r.primary.search == searching {
					r.primary.search = searched
				}
			}
			if p := r.primary; p.lastDelete > p.committed && len(p.pending) > 0 {
				committed = make(outcomes, 1)
				s.await(r, []byte(from), committed)
			}
		})
		if committed.wait(s.ctx.Done(), cap(committed)) != "" {
			return
		}
		if read.page >= pageRows {
			read.page = 0
			wait.For(s.ctx, sweepPause)
		}
	}
}

// liveRows offers a span's rows to take, until it turns one down, and orders
// deletes for those that have expired, or whose table is dropped. It returns
// what is left of the span, and whether the store is sound.
func (s *Set) liveRows(r *replica, span ring.Span, back bool, take func([]byte, store.Row) bool) (rest ring.Span, ok bool) {
	var expired [][]byte
	rest, now := ring.Span{Start: span.End, End: span.End}, s.Clock.Now()
	visit := func(key []byte, row store.Row) bool {
		_, live := s.topo.TableOf(key)
		switch live = live && (row.Expires == 0 || row.Expires > now); {
		case live && take(key, row):
			return true
		case !live && len(expired) < pageRows:
			expired = append(expired, bytes.Clone(key))
			return true
		case back:
			rest = ring.Span{Start: span.Start, End: after(key)}
		default:
			rest.Start = string(key)
		}
		return false
	}
	ok = s.check(s.scan(span, back, visit)) == nil
	for _, key := range expired {
		ok = ok && s.remove(r, key)
	}
	return rest, ok
}

func (s *Set) scan(span ring.Span, back bool, visit func([]byte, store.Row) bool) error {
	from, to := []byte(span.Start), []byte(span.End)
	switch {
	case len(to) == len(from)+1 && to[len(from)] == 0 && bytes.HasPrefix(to, from): // one row needs no iterator
		row, found, err := s.Store.Get(from, nil)
		if found {
			visit(from, row)
		}
		return err
	case back:
		return s.Store.ScanBack(from, to, visit)
	}
	return s.Store.Scan(from, to, visit)
}

// remove orders a delete that no client asked for.
func (s *Set) remove(r *replica, key []byte) bool {
	step := []entry{{key: key, action: remove}}
	if table, ok := s.topo.TableOf(key); ok {
		step, _ = s.withChores(table, step)
	}
	return s.order(r, nil, step...)
}
