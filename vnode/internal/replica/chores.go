package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// A chore is an entry of a global index that may not agree with its row: one to
// remove, or one that an asynchronous index lacks. It is stored with the write
// that leaves it, as a reserved row of the same partition, so it is replicated
// and moves with the range. A new primary's first sweep finds it.

const (
	maxChores  = 1 << 20 // in memory; the sweep finds the rest
	choreBatch = 2048
)

// search is how far a primary has come in finding its range's chores.
type search uint8

const (
	unsearched search = iota
	searching
	searched
)

type chore struct {
	indexEntry
	table   uint32
	key     string       // of its row; empty if it has none
	version ring.Version // of that row: a later write leaves a later chore
	left    int64        // cluster time
	due     time.Duration
}

// chores holds this node's, oldest first.
type chores struct {
	news wait.Signal

	mu    sync.Mutex
	fresh []chore // stay until they are done, so that they count as lag
	aging []chore // removals, which wait for the grace period
}

func (q *chores) push(c chore) (ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if ok = len(q.fresh)+len(q.aging) < maxChores; ok {
		q.fresh = append(q.fresh, c)
		q.news.Send()
	}
	return ok
}

func reserved(table ring.Table, sort []byte) bool {
	return !table.Internal && string(sort) >= protocol.ReservedSort
}

// choreEntry returns the entry that stores a chore.
func (s *Set) choreEntry(table ring.Table, e indexEntry) entry {
	_, sort, _ := table.Split([]byte(e.rowKey))
	w := codec.NewWriter()
	w.Buf = append([]byte(e.rowKey[:len(e.rowKey)-len(sort)]), protocol.ReservedSort...)
	w.Uint(uint64(e.index))
	w.String(e.term)
	w.Bytes(sort)
	key := len(w.Buf)
	w.Int(s.Clock.Now())
	return entry{key: w.Buf[:key:key], action: put, row: store.Row{Value: w.Buf[key:]}, chore: true}
}

// foundChore queues the chore that a row holds, if it holds one.
func (s *Set) foundChore(r *replica, key []byte, row store.Row) {
	table, _ := s.topo.TableOf(key)
	_, sort, _ := table.Split(key)
	if !reserved(table, sort) {
		return
	}
	var in codec.Reader
	in.Reset(sort[len(protocol.ReservedSort):])
	c := chore{table: table.ID, key: string(key), version: row.Version}
	c.indexEntry = indexEntry{uint32(in.Uint()), string(in.Bytes()), c.key[:len(key)-len(sort)] + string(in.Bytes())}
	in.Reset(row.Value)
	if c.left = in.Int(); !s.chores.push(c) {
		r.primary.search = unsearched
	}
}

func (s *Set) choreLoop() {
	for q := &s.chores; s.ctx.Err() == nil; {
		now := s.Clock.Monotonic()
		q.mu.Lock()
		fresh, due := q.fresh[:min(len(q.fresh), choreBatch)], 0
		for due < min(len(q.aging), choreBatch) && q.aging[due].due <= now {
			due++
		}
		aged, idle := q.aging[:due], len(q.aging) == 0
		q.mu.Unlock()

		removals, again := s.doFresh(fresh)
		later := s.doRemovals(aged)
		now = s.Clock.Monotonic()
		q.mu.Lock()
		q.fresh, q.aging = append(q.fresh[len(fresh):], again...), q.aging[due:]
		for _, c := range slices.Concat(removals, later) {
			c.due = now + protocol.EntryGrace
			q.aging = append(q.aging, c)
		}
		q.mu.Unlock()

		switch {
		case len(again) > 0:
			wait.For(s.ctx, tick)
		case len(fresh)+due > 0:
		case idle:
			q.news.Wait(s.ctx)
		default:
			wait.AtMost(s.ctx, protocol.EntryGrace/10, q.news)
		}
	}
}

// atChore calls f, with the locks held, unless the chore is no longer this
// node's or no longer the latest for its entry. It finishes one whose index is gone.
func (s *Set) atChore(c *chore, f func(r *replica, needed bool)) {
	s.leading(c.rowKey, func(r *replica) {
		if r.primary.phase != serving || s.failed.Load() {
			return // its first sweep is yet to come
		}
		table, ok := s.topo.TableByID(c.table)
		if !ok {
			return
		}
		// A chore with no row has no version, so it too gives way to one that is stored.
		if row, _, err := s.Store.Get(s.choreEntry(table, c.indexEntry).key, nil); s.check(err) != nil || row.Version != c.version {
			return
		}
		indexes := s.topo.IndexesOf(c.table)
		i := slices.IndexFunc(indexes, func(x ring.Index) bool { return x.ID == c.index })
		if i < 0 {
			s.finish(r, c)
		} else if row, _, err := s.Store.Get([]byte(c.rowKey), nil); s.check(err) == nil {
			f(r, string(termOf(&indexes[i], &row)) == c.term)
		}
	})
}

func (s *Set) finish(r *replica, c *chore) {
	if c.key != "" {
		s.order(r, nil, entry{key: []byte(c.key), action: remove})
	}
}

func entriesOf(chores []chore) []indexEntry {
	entries := make([]indexEntry, len(chores))
	for i := range chores {
		entries[i] = chores[i].indexEntry
	}
	return entries
}

// doFresh writes the entries that rows need, and returns the other chores.
func (s *Set) doFresh(fresh []chore) (removals, again []chore) {
	var additions []chore
	for _, c := range fresh {
		s.atChore(&c, func(_ *replica, needed bool) {
			if needed {
				additions = append(additions, c)
			} else {
				removals = append(removals, c)
			}
		})
	}
	ctx, cancel := context.WithTimeout(s.ctx, entryTimeout)
	defer cancel()
	if s.putEntries(ctx, entriesOf(additions)) != nil {
		return removals, additions
	}
	for _, c := range additions {
		s.atChore(&c, func(r *replica, _ bool) { s.finish(r, &c) })
	}
	return removals, nil
}

// doRemovals removes entries, and returns the chores to try later. It reads an
// entry's version, confirms that no write needs the entry, and deletes that
// version. A write that comes after the confirmation writes a newer one.
func (s *Set) doRemovals(aged []chore) (later []chore) {
	if len(aged) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, 2*entryTimeout)
	defer cancel()
	read := s.atEntries(ctx, entriesOf(aged), func(_ int, term string) client.Op { return client.GetOp(term) })
	var since clock.Instant // a deposed primary must confirm nothing
	asked := s.renewLeases(&since)
	for st := range asked {
		asked.await(ctx, st)
	}
	var spare []chore
	var versions []ring.Version
	committed, waits := make(outcomes, len(aged)), 0
	for i, c := range aged {
		s.atChore(&c, func(r *replica, needed bool) {
			switch err := read[i].Err; {
			case needed || errors.Is(err, client.ErrNotFound):
				s.finish(r, &c) // which is undone if what it saw is
			case err != nil || s.pins.hold(c.indexEntry) || !s.leased(r.primary, &since):
				later = append(later, c)
			default:
				spare, versions = append(spare, c), append(versions, read[i].Version)
				if len(r.primary.pending) > 0 {
					s.await(r, []byte(c.rowKey), committed)
					waits++
				}
			}
		})
	}
	if committed.wait(ctx.Done(), waits) != "" {
		return append(later, spare...)
	}
	deleted := s.atEntries(ctx, entriesOf(spare), func(i int, term string) client.Op {
		return client.DeleteOp(term, client.IfVersion(versions[i]))
	})
	for i, c := range spare {
		if deleted[i].Err != nil {
			later = append(later, c)
		} else {
			s.atChore(&c, func(r *replica, _ bool) { s.finish(r, &c) })
		}
	}
	return later
}

// Lag is what a node has yet to enter in an asynchronous index.
type Lag struct {
	Pending int
	Oldest  time.Duration
}

// Lags returns this node's, by index. A range whose chores are not yet all found counts as one.
func (s *Set) Lags() map[uint32]Lag {
	lags, now := map[uint32]Lag{}, s.Clock.Now()
	s.eachLed(func(r *replica) {
		for _, x := range s.topo.Indexes() {
			if table, _ := s.topo.TableByID(x.TableID); r.primary.search != searched && table.Ring == s.tableOf(r).Ring {
				lags[x.ID] = Lag{Pending: lags[x.ID].Pending + 1}
			}
		}
	})
	s.chores.mu.Lock()
	fresh := s.chores.fresh
	s.chores.mu.Unlock()
	for i := range fresh {
		if c := &fresh[i]; c.key != "" {
			lag := lags[c.index]
			lags[c.index] = Lag{lag.Pending + 1, max(lag.Oldest, time.Duration(now-c.left)*time.Millisecond)}
		}
	}
	return lags
}
