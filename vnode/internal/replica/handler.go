package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// A call to a handler passes through the range's lock twice, with its key's
// actor (actor.go) keeping other writes out between: once to read the row, and
// once to order what the handler made of it. The handler itself runs under no
// lock, so a failover never waits for it.

// Handler is application code.
type Handler func(ctx context.Context, w *Work, arg []byte) ([]byte, error)

const (
	readyToRun = "its handler has yet to run" // never leaves the actor
	disturbed  = "the range or the row changed hands while the handler ran"
)

// startHandler is the first pass.
func (s *Set) startHandler(r *replica, table ring.Table, c *call) string {
	if !s.leased(r.primary, &c.arrived) { // a deposed primary should not run application code
		return noLease
	}
	if s.disk == nil && s.admit(r, c) == makingRoom { // better to wait now than to run it twice
		return makingRoom
	}
	replies := 0
	for i := range r.primary.pending {
		replies += r.primary.pending[i].reply
	}
	if replies > maxPendingReplies {
		return "earlier handlers' replies are still being replicated"
	}
	seen, obstacle := s.observe(r, c)
	if obstacle != "" {
		return obstacle
	}
	if c.work == nil {
		c.work = new(Work)
	}
	*c.work = Work{Table: table.Name, Key: c.Key, Trace: c.Trace, call: c, tenure: s.tenure(r), deletes: r.primary.lastDelete}
	c.work.First = Cell{Sort: c.Sort, Value: c.value[:len(seen.Value)], Found: seen.found, Document: seen.Document}
	c.work.expiry.note(seen.Expires)
	return readyToRun
}

// finishHandler is the second.
func (s *Set) finishHandler(r *replica, table ring.Table, c *call) string {
	w := c.work
	mayHaveExpired := w.expiry.due != 0 && w.expiry.due <= c.reply.Time && r.primary.lastDelete != w.deletes
	if w.tenure != r.primary.tenure || w.tenure.ctx.Err() != nil || mayHaveExpired {
		return disturbed
	}
	step := append(make([]entry, 0, 1), entry{key: c.rowKey})
	if c.reply.Value = w.reply; w.failure != nil {
		text := w.failure.Error()
		c.reply.Status, c.reply.Value = protocol.Failed, []byte(text[:min(len(text), maxErrorText)])
		return s.record(r, table, c, step)
	}
	if w.First.Changed {
		step[0] = s.entryFor(&w.First, c.rowKey)
	}
	for _, cell := range w.changed {
		step = append(step, s.entryFor(cell, []byte(w.rowKey(cell.Sort))))
	}
	return s.record(r, table, c, step)
}

func (s *Set) entryFor(cell *Cell, key []byte) entry {
	if !cell.Found {
		return entry{key: key, action: remove}
	}
	return entry{key: key, action: put, row: store.Row{Value: cell.Value, Expires: s.expires(cell.TTL), Document: cell.Document}}
}

const (
	maxErrorText = 64 << 10
	// A repair sends all of a key's uncommitted results in one frame, which they must fit.
	maxPendingReplies = 4 << 20
)

// takeTurn runs a call at its key's actor.
func (s *Set) takeTurn(a actor, c *call) {
	c.turn = true
	seen := s.parked.events.Load()
	obstacle := s.tryInTurn(c)
	if obstacle == readyToRun {
		s.runHandler(a, c)
		s.conclude(c)
	} else if obstacle != "" {
		s.park(c, obstacle, seen)
	}
}

// tryInTurn keeps the call's turn while the index entries that it needs are written.
func (s *Set) tryInTurn(c *call) string {
	for {
		if obstacle := s.try(c); obstacle != lacksEntries {
			return obstacle
		}
		if obstacle := s.putMissing(c); obstacle != "" {
			return obstacle
		}
	}
}

// conclude orders what a handler made of its rows.
func (s *Set) conclude(c *call) {
	if obstacle := s.tryInTurn(c); obstacle != "" {
		c.refuse(protocol.Busy, obstacle) // nothing was written, and the client tries again
	}
}

func (s *Set) runHandler(a actor, c *call) {
	w, returned := c.work, false
	defer func() {
		if p := recover(); p != nil {
			w.failure = fmt.Errorf("panic: %v", p)
			s.Logger.Error("a handler panicked", "handler", c.Handler, "panic", p, "stack", string(debug.Stack()))
		} else if !returned { // this goroutine cannot be saved, so another takes its place
			w.failure = errors.New("it called runtime.Goexit")
			s.conclude(c)
			go s.act(a, s.actors.next(a))
		}
	}()
	w.ran = true
	w.reply, w.failure = s.Handlers[c.Handler](w.tenure.ctx, w, c.Value)
	if returned = true; w.failure != nil {
		w.failure = errors.New(w.failure.Error()) // Error is application code too, so it runs under no lock
		return
	}
	if w.failure = w.check(); len(w.reply) > protocol.MaxValue {
		w.failure = fmt.Errorf("the reply has %d bytes, and the limit is 16 MiB", len(w.reply))
	}
}
