package replica

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	// A sample has about this many rows, from as many ranges as it takes, and
	// this part of it is evicted: the rows that were written longest ago.
	evictionSample  = 512
	evictionDivisor = 8
	rowsPerVisit    = 32 // from one range, unless there are too few ranges for a sample
	maxDebtDivisor  = 16 // what a node took in long before the crowding counts up to this part of its limit
	evictionPause   = 20 * time.Millisecond
)

// candidate is a row in a sample.
type candidate struct {
	key     string
	version ring.Version
	size    int
	// A node numbers all that it orders in one sequence, so the ages of its own
	// rows compare across ranges. Those of an earlier term count as older.
	ownSeq uint64
}

func (a candidate) compare(b candidate) int {
	return cmp.Or(cmp.Compare(a.ownSeq, b.ownSeq), a.version.Compare(b.version))
}

// evictLoop frees as much as this node's ranges take in, or the fullest
// node, which knows first, would empty its own ranges for the others'. Only when
// that leaves a node full do all give more.
func (s *Set) evictLoop() {
	debt, pressed := 0, false
	for s.evicting.Wait(s.ctx) {
		starts, owed := s.crowdedCaches()
		debt = min(debt+owed, int(s.MaxMemory/maxDebtDivisor))
		freed := 0
		for first := true; len(starts) > 0 && (debt > freed || pressed); first = false {
			var sample []candidate
			if sample, starts = s.sample(starts); first || len(sample) >= evictionSample {
				freed += s.evict(sample)
			}
		}
		debt -= freed
		switch room := s.leastRoom(); {
		case room == roomy:
			pressed = false
			continue
		case freed == 0:
			wait.For(s.ctx, evictionPause) // for the other primaries to pay
			pressed = !pressed && room == full && s.leastRoom() == full
		case pressed:
			debt, pressed = max(debt, 0), room == full
		}
		if freed > 0 || pressed {
			s.evicting.Send()
		}
	}
}

// crowdedCaches returns, in random order, where this node's ranges of cache
// tables start that have a copy short of room. It collects their debts.
func (s *Set) crowdedCaches() (starts []string, debt int) {
	s.mu.RLock()
	rings := cacheRings(s.topo)
	s.mu.RUnlock()
	if len(rings) > 0 {
		s.eachLed(func(r *replica) {
			if debt, r.primary.debt = debt+r.primary.debt, 0; s.mayEvict(r) && slices.Contains(rings, s.tableOf(r).Ring) {
				starts = append(starts, r.Start)
			}
		})
	}
	rand.Shuffle(len(starts), func(i, j int) { starts[i], starts[j] = starts[j], starts[i] })
	return starts, debt
}

func (s *Set) mayEvict(r *replica) bool {
	return r.primary.phase == serving && !r.primary.stalled && s.roomFor(r.primary) > roomy
}

// sample visits ranges until it has enough rows, and returns those that it has not visited.
func (s *Set) sample(starts []string) (sample []candidate, rest []string) {
	for ; len(starts) > 0 && len(sample) < evictionSample; starts = starts[1:] {
		share := max(rowsPerVisit, (evictionSample-len(sample))/len(starts))
		s.leading(starts[0], func(r *replica) {
			if s.mayEvict(r) {
				sample = append(sample, s.visit(r, share)...)
			}
		})
	}
	return sample, starts
}

// visit returns up to n rows of cache tables, from where the last visit to the range ended.
func (s *Set) visit(r *replica, n int) (rows []candidate) {
	p, passed := r.primary, 0
	hand := min(max(p.hand, r.Start), r.End)
	for _, span := range []ring.Span{{Start: hand, End: r.End}, {Start: r.Start, End: hand}} {
		rest, ok := s.liveRows(r, span, false, func(key []byte, row store.Row) bool {
			if passed++; len(rows) == n || passed > pageRows {
				return false
			}
			table, _ := s.topo.TableOf(key)
			if _, sort, _ := table.Split(key); table.Cache && !reserved(table, sort) {
				c := candidate{key: string(key), version: row.Version, size: len(key) + len(row.Value)}
				if row.Version.Term == r.Term {
					c.ownSeq = row.Version.Seq
				}
				rows = append(rows, c)
			}
			return true
		})
		if p.hand = rest.Start; !ok || rest.Start < rest.End {
			break
		}
	}
	return rows
}

// evict deletes a sample's oldest rows, and returns their bytes once the
// followers have deleted them too, and so have told their room.
func (s *Set) evict(sample []candidate) (freed int) {
	slices.SortFunc(sample, candidate.compare)
	victims := sample[:(len(sample)+evictionDivisor-1)/evictionDivisor]
	committed, waits := make(outcomes, len(victims)), 0
	for _, v := range victims {
		s.leading(v.key, func(r *replica) {
			key := []byte(v.key)
			row, found, err := s.Store.Get(key, nil)
			if s.check(err) != nil || !found || row.Version != v.version || r.primary.phase != serving || !s.remove(r, key) {
				return
			}
			if freed += v.size; len(r.primary.pending) > 0 {
				s.await(r, key, committed)
				waits++
			}
		})
	}
	committed.wait(s.ctx.Done(), waits)
	s.parked.wake()
	return freed
}
