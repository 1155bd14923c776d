package replica

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

func (s *Set) write(r *replica, table ring.Table, c *call) string {
	switch p := r.primary; {
	case !table.Internal && !s.limits.takeOn(c): // other writes are waiting for an index's entries
		c.refuse(protocol.Busy, overloaded)
		return ""
	case !p.writable:
		return belowFloor
	case p.stalled:
		return overdue
	}
	now := s.Clock.Now()
	if c.reply.Time = now; c.work != nil && c.work.ran {
		return s.finishHandler(r, table, c)
	}
	switch res := s.journal.recall(c.ID); {
	case res.state == done:
		c.reply.Status, c.reply.Flags, c.reply.Value = res.status, res.flags, res.value
		return s.answerOnceCommitted(r, c, true)
	case res.state == retired || c.ID.Sent < now-resultLifetime || c.ID.Seq == 0:
		c.refuse(protocol.Stale, "")
		return ""
	}

	if len(s.Handlers) > 0 && !c.turn {
		if first, taken := s.enter(c.actor(), c); taken {
			if first {
				go s.act(c.actor(), c)
			}
			return ""
		}
	}
	if _, ok := s.Handlers[c.Handler]; ok && c.Op == protocol.OpCall {
		return s.startHandler(r, table, c)
	}

	var one [1]entry
	var dirty bool
	var obstacle string
	step := one[:]
	if c.Op == protocol.OpBatch {
		step, dirty, obstacle = s.planBatch(r, table, c)
	} else {
		one[0], dirty, obstacle = s.plan(r, c)
	}
	switch {
	case obstacle != "":
		return obstacle
	case step[0].action != keep || c.Flags&protocol.Repeat != 0:
		// A refusal is a read. But if another attempt of the same write may still
		// arrive, the refusal is recorded, or that attempt could succeed after all.
		return s.record(r, table, c, step)
	case !s.leased(r.primary, &c.arrived):
		return noLease
	}
	return s.answerOnceCommitted(r, c, dirty)
}

// plan reads the row if it must, and decides. Dirty is as in an observation.
func (s *Set) plan(r *replica, c *call) (e entry, dirty bool, obstacle string) {
	var seen observation
	const conditions = protocol.IfAbsent | protocol.IfPresent | protocol.IfVersion | protocol.Existed
	if c.Op > protocol.OpDelete || c.Flags&conditions != 0 {
		seen, obstacle = s.observe(r, c)
	}
	return s.decide(c, seen), seen.dirty, obstacle
}

// If an atomic write is left in doubt, its repair sends the rows that it replaces, as one step.
const maxReplaced = 128 << 20

var errReplaced = errors.New("an atomic write may replace or delete at most 128 MiB of rows; make several smaller ones")

// planBatch plans each of an atomic write's changes. If one is refused, the step changes nothing.
func (s *Set) planBatch(r *replica, table ring.Table, c *call) (step []entry, dirty bool, obstacle string) {
	changes, err := c.Changes()
	for _, q := range changes {
		err = cmp.Or(err, protocol.CheckSort(q.Sort))
	}
	if err != nil {
		c.reply.Status, c.reply.Value, changes = protocol.Invalid, []byte(err.Error()), nil
	}
	part, replaced := new(call), 0
	for _, q := range changes {
		*part = call{Request: q, buffers: buffers{rowKey: append(table.AppendRowKey(nil, c.Key), q.Sort...)}}
		seen, obstacle := s.observe(r, part)
		e := s.decide(part, seen)
		if replaced += len(seen.Value); replaced > maxReplaced {
			e.action, part.reply.Status, part.reply.Value = keep, protocol.Invalid, []byte(errReplaced.Error())
		}
		if obstacle != "" || e.action == keep {
			c.reply.Status, c.reply.Value = part.reply.Status, part.reply.Value
			return []entry{{key: c.rowKey}}, seen.dirty, obstacle
		}
		step = append(step, e)
	}
	if len(step) == 0 {
		step = []entry{{key: c.rowKey}}
	}
	return step, false, ""
}

// record orders a write together with its reply, which is sent once it commits.
func (s *Set) record(r *replica, table ring.Table, c *call, step []entry) (obstacle string) {
	if s.disk == nil && slices.ContainsFunc(step, func(e entry) bool { return e.action == put }) {
		obstacle = s.admit(r, c)
	}
	if obstacle == outOfRoom || c.entries.full {
		// Recorded like any reply, so that no other attempt can succeed after it.
		c.reply.Status, c.reply.Value, step = protocol.Full, []byte(outOfRoom), []entry{{key: c.rowKey}}
	} else if obstacle != "" {
		return obstacle
	}
	if len(s.topo.IndexesOf(table.ID)) > 0 {
		var needed []indexEntry
		if step, needed = s.withChores(table, slices.Clone(step)); !s.entered(r, c, needed) {
			return lacksEntries
		}
	}
	c.results[0] = result{c.ID, done, c.reply.Status, c.reply.Flags, c.reply.Value}
	step[len(step)-1].results = c.results[:]
	if !s.order(r, c, step...) {
		c.finish(diskFailed, false)
	}
	return ""
}

// decide works out a write's entry and its reply.
func (s *Set) decide(c *call, seen observation) entry {
	e := entry{key: c.rowKey}
	if seen.found {
		c.reply.Flags = protocol.Existed
	}
	if seen.Expires != 0 {
		c.reply.Flags |= protocol.Expiring
	}
	switch {
	case c.Flags&protocol.IfAbsent != 0 && seen.found,
		c.Flags&protocol.IfPresent != 0 && !seen.found,
		c.Flags&protocol.IfVersion != 0 && (!seen.found || seen.Version != c.Version):
		c.reply.Status = protocol.Conflict
	case c.Op == protocol.OpDelete:
		e.action = remove
	case c.Op == protocol.OpPut:
		e.action, e.row = put, store.Row{Value: c.Value, Expires: s.expires(c.TTL), Document: c.Flags&protocol.Document != 0}
	case c.Op == protocol.OpExpire && !seen.found:
		c.reply.Status = protocol.NotFound
	case c.Op == protocol.OpExpire:
		e.action, e.row = put, store.Row{Value: seen.Value, Expires: s.expires(c.TTL), Document: seen.Document}
	case c.Op == protocol.OpCall:
		c.reply.Status, c.reply.Value = protocol.NoHandler, []byte(s.Name)
	default:
		sum, problem := add(seen, c.Delta)
		if problem != "" {
			c.reply.Status, c.reply.Value = protocol.Invalid, []byte(problem)
			break
		}
		c.value = strconv.AppendInt(c.value[:0], sum, 10)
		c.reply.Value = c.value
		e.action, e.row = put, store.Row{Value: c.value, Expires: seen.Expires}
	}
	return e
}

func (s *Set) expires(ttl int64) int64 {
	if ttl == 0 {
		return 0
	}
	return s.Clock.After(ttl)
}

func add(seen observation, delta int64) (sum int64, problem string) {
	if !seen.found {
		return delta, ""
	}
	n, err := strconv.ParseInt(string(seen.Value), 10, 64)
	// As in Redis, "+1" and "007" are text: the sum could not keep their form.
	var canonical [20]byte
	if err != nil || seen.Document || string(strconv.AppendInt(canonical[:0], n, 10)) != string(seen.Value) {
		return 0, "the row does not hold a 64-bit decimal integer"
	}
	if sum = n + delta; (sum > n) != (delta > 0) {
		return 0, "the sum would overflow a 64-bit integer"
	}
	return sum, ""
}
