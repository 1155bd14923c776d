package replica

import (
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// Obstacles, as a caller reads them if they outlast its deadline.
const (
	behind      = "it has not caught up with the topology"
	takingOver  = "it is taking over the range, which needs every in-sync copy or a majority of voters"
	belowFloor  = "the range has too few in-sync copies for writes; restart a node"
	noLease     = "it cannot reach an in-sync copy of the range"
	overdue     = "an in-sync copy of the range is not acknowledging writes"
	congested   = "the caller is not reading its replies"
	withholding = "too many large replies are waiting for their rows to commit"
	diskFailed  = "its disk has failed"
)

// execute answers a call, leaves it waiting for a commit or its turn, or parks it.
func (s *Set) execute(c *call) {
	seen := s.parked.events.Load()
	switch obstacle := s.try(c); obstacle {
	case "":
	case lacksEntries:
		c.own()
		go func() {
			if obstacle := s.putMissing(c); obstacle != "" {
				s.park(c, obstacle, seen)
			} else {
				s.execute(c)
			}
		}()
	default:
		s.park(c, obstacle, seen)
	}
}

func (s *Set) try(c *call) (obstacle string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.route(c)
}

// route is the ownership check. Like the steps after it, it returns an
// obstacle, or "" once the call is out of the caller's hands.
func (s *Set) route(c *call) string {
	c.reply = protocol.Reply{Epoch: s.topo.Epoch()}
	if s.topo == nil || s.topo.Epoch() < c.Epoch {
		s.Node.Behind(c.Epoch)
		return behind
	}
	table, ok := s.locate(c)
	if !ok {
		c.refuse(protocol.NoTable, "")
		return ""
	}
	if c.Sort != "" && !table.Internal {
		if err := protocol.CheckSort(c.Sort); err != nil {
			c.refuse(protocol.Invalid, err.Error())
			return ""
		}
	}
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
	}
	if !c.counted {
		c.counted = true
		s.count(r, table, c)
	}
	if c.Op == protocol.OpGet {
		return s.read(r, c)
	}
	return s.write(r, table, c)
}

// locate returns a call's table, and sees to it that the call has its row key.
func (s *Set) locate(c *call) (table ring.Table, ok bool) {
	if s.topo != nil {
		table, ok = s.topo.TableByID(c.Table)
	}
	if ok && len(c.rowKey) == 0 {
		c.rowKey = append(table.AppendRowKey(c.rowKey, c.Key), c.Sort...)
	}
	return table, ok
}

func (s *Set) read(r *replica, c *call) string {
	if !s.leased(r.primary, &c.arrived) {
		return noLease
	}
	if c.together == nil && c.responder.Congested() { // a frame of reads has asked once for all
		return congested
	}
	if c.obstacle == withholding && s.limits.heldBytes.Load() > maxHeldBytes/2 {
		return withholding // without copying the row again
	}
	seen, obstacle := s.observe(r, c)
	if obstacle != "" {
		return obstacle
	}
	if seen.dirty && len(seen.Value) > smallValue && c.together == nil && !s.limits.hold(c) {
		return withholding
	}
	if c.reply.Status = protocol.NotFound; seen.found {
		if seen.Expires != 0 {
			c.reply.TTL = remaining(seen.Row, s.Clock.Now())
		}
		c.reply.Status, c.reply.Version, c.reply.Value = protocol.OK, seen.Version, seen.Value
		if seen.Document {
			c.reply.Flags = protocol.Document
		}
	}
	return s.answerOnceCommitted(r, c, seen.dirty)
}

// Replies of up to this size are bounded by the limit on calls in flight.
const smallValue = 4 << 10

// remaining returns the milliseconds left to a live row, or 0 if it never expires.
func remaining(row store.Row, now int64) int64 {
	if row.Expires == 0 {
		return 0
	}
	return max(1, row.Expires-now)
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
	if found {
		c.value = row.Value
		if row.Expires == 0 || row.Expires > s.Clock.Now() {
			return observation{row, true, r.dirty(row, true)}, ""
		}
		// A delete that every copy has, so that no clock can bring the row back.
		if !s.remove(r, c.rowKey) {
			return observation{}, diskFailed
		}
	}
	return observation{dirty: r.dirty(row, false)}, ""
}

// dirty reports whether a primary's row, or its absence, may not be committed.
func (r *replica) dirty(row store.Row, found bool) bool {
	if p := r.primary; !found {
		return p.lastDelete > p.committed
	}
	return row.Version.Compare(ring.Version{Term: r.Term, Seq: r.primary.committed}) > 0
}

// answerOnceCommitted holds back a reply that rests on writes which may yet be undone.
func (s *Set) answerOnceCommitted(r *replica, c *call, dirty bool) string {
	switch p := r.primary; {
	case !dirty || len(p.pending) == 0:
		c.answer()
	case p.stalled:
		return overdue
	case c.together != nil:
		return wouldWait
	default:
		s.await(r, c.rowKey, c)
	}
	return ""
}
