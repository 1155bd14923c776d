package replica

import (
	"math"
	"strconv"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Obstacles, as a caller reads them if they outlast its deadline.
const (
	behind     = "it has not caught up with the topology"
	takingOver = "it is taking over the range, which needs every in-sync copy or a majority of voters"
	belowFloor = "the range has too few in-sync copies for writes; restart a node"
	noLease    = "it cannot reach an in-sync copy of the range"
	overdue    = "an in-sync copy of the range is not acknowledging writes"
	diskFailed = "its disk has failed"
)

// execute answers a call, leaves it waiting for a commit, or parks it.
func (s *Set) execute(c *call) {
	seen := s.parked.events.Load()
	s.mu.RLock()
	obstacle := s.route(c)
	s.mu.RUnlock()
	if obstacle != "" {
		s.park(c, obstacle, seen)
	}
}

// route is the ownership check. Like the steps after it, it returns an
// obstacle, or "" once the call is out of the caller's hands.
func (s *Set) route(c *call) string {
	c.reply = protocol.Reply{Epoch: s.topo.Epoch()}
	if s.topo == nil || s.topo.Epoch() < c.Epoch {
		s.Node.Behind(c.Epoch)
		return behind
	}
	table, ok := s.topo.TableByID(c.Table)
	if !ok {
		c.refuse(protocol.Invalid, "there is no such table")
		return ""
	}
	c.rowKey = table.AppendRowKey(c.rowKey[:0], c.Key)
	i := s.topo.Locate(c.rowKey)
	r := s.replicas[i]
	if r == nil || r.primary == nil {
		owner, _ := s.topo.Member(s.topo.Range(i).Primary())
		if owner.ID == s.Self {
			return takingOver // it has restarted, and has no new term yet
		}
		c.reply.Owner = owner.ID
		c.refuse(protocol.Moved, owner.Addr)
		return ""
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case s.failed.Load():
		return diskFailed
	case r.primary.phase != serving:
		return takingOver
	case c.Op == protocol.OpGet:
		return s.read(r, c)
	}
	return s.write(r, c)
}

func (s *Set) read(r *replica, c *call) string {
	if !s.leased(r.primary, &c.arrived) {
		return noLease
	}
	seen, obstacle := s.observe(r, c)
	if obstacle != "" {
		return obstacle
	}
	if c.reply.Status = protocol.NotFound; seen.found {
		c.reply.Status, c.reply.Version, c.reply.Value = protocol.OK, seen.Version, seen.Value
		if seen.Document {
			c.reply.Flags = protocol.Document
		}
	}
	return s.answerOnceCommitted(r, c, seen.dirty)
}

// observation is a row as its primary has it.
type observation struct {
	store.Row
	found bool
	dirty bool // the row, or its absence, may not be committed
}

func (s *Set) observe(r *replica, c *call) (observation, string) {
	row, found, err := s.Store.Get(c.rowKey, c.value)
	if s.check(err) != nil {
		return observation{}, diskFailed
	}
	p := r.primary
	if found {
		c.value = row.Value
		if row.Expires == 0 || row.Expires > s.Clock.Now() {
			return observation{row, true, row.Version.Compare(ring.Version{Term: r.Term, Seq: p.committed}) > 0}, ""
		}
		// A delete that every copy has, so that no clock can bring the row back.
		if !s.order(r, &entry{key: c.rowKey, action: remove}, nil) {
			return observation{}, diskFailed
		}
	}
	return observation{dirty: p.lastDelete > p.committed}, ""
}

// answerOnceCommitted holds back a reply that rests on writes which may yet be undone.
func (s *Set) answerOnceCommitted(r *replica, c *call, dirty bool) string {
	switch p := r.primary; {
	case !dirty || len(p.pending) == 0:
		c.answer()
	case p.stalled:
		return overdue
	default:
		s.await(r, c.rowKey, c)
	}
	return ""
}

func (s *Set) write(r *replica, c *call) string {
	switch p := r.primary; {
	case !p.writable:
		return belowFloor
	case p.stalled:
		return overdue
	}
	now := s.Clock.Now()
	c.reply.Time = now
	switch res := s.journal.recall(c.ID); {
	case res.state == done:
		c.reply.Status, c.reply.Flags, c.reply.Value = res.status, res.flags, res.value
		return s.answerOnceCommitted(r, c, true)
	case res.state == retired || c.ID.Sent < now-resultLifetime || c.ID.Seq == 0:
		c.refuse(protocol.Stale, "")
		return ""
	}

	var seen observation
	if c.Op == protocol.OpIncr || c.Flags&(protocol.IfAbsent|protocol.IfVersion|protocol.Existed) != 0 {
		var obstacle string
		if seen, obstacle = s.observe(r, c); obstacle != "" {
			return obstacle
		}
	}
	e := c.decide(seen, now)
	// A refusal is a read. But if another attempt of the same write may still
	// arrive, the refusal is recorded, or that attempt could succeed after all.
	if e.action == keep && c.Flags&protocol.Repeat == 0 {
		if !s.leased(r.primary, &c.arrived) {
			return noLease
		}
		return s.answerOnceCommitted(r, c, seen.dirty)
	}
	c.results[0] = result{c.ID, done, c.reply.Status, c.reply.Flags, c.reply.Value}
	e.results = c.results[:]
	if !s.order(r, &e, c) {
		c.finish(diskFailed, false)
	}
	return ""
}

// decide works out a write's entry and its reply.
func (c *call) decide(seen observation, now int64) entry {
	e := entry{key: c.rowKey}
	if seen.found {
		c.reply.Flags = protocol.Existed
	}
	switch {
	case c.Flags&protocol.IfAbsent != 0 && seen.found,
		c.Flags&protocol.IfVersion != 0 && (!seen.found || seen.Version != c.Version):
		c.reply.Status = protocol.Conflict
	case c.Op == protocol.OpDelete:
		e.action = remove
	case c.Op == protocol.OpPut:
		e.action, e.row = put, store.Row{Value: c.Value, Document: c.Flags&protocol.Document != 0}
		if c.TTL > 0 {
			e.row.Expires = now + min(c.TTL, math.MaxInt64-now)
		}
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

func add(seen observation, delta int64) (sum int64, problem string) {
	if !seen.found {
		return delta, ""
	}
	n, err := strconv.ParseInt(view(seen.Value), 10, 64)
	if err != nil || seen.Document {
		return 0, "the row does not hold a 64-bit decimal integer"
	}
	if sum = n + delta; (sum > n) != (delta > 0) {
		return 0, "the sum would overflow a 64-bit integer"
	}
	return sum, ""
}
