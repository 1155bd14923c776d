package replica

import (
	"math"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/onehop-go/onehop/ring"
)

// room is how near a memory store is to its limit. A write needs room at every copy.
type room uint8

const (
	roomy   room = iota
	crowded      // caches begin to evict
	full
)

const (
	makingRoom = "it is evicting rows to make room"
	outOfRoom  = "a node that holds the key is at its memory limit; delete rows, add nodes, or raise the limit"

	crowdedWithin = 16 // a store is crowded within this part of its limit
)

// The garbage collector lets a heap double, and a machine may run several nodes.
var defaultMaxMemory = sync.OnceValue(func() int64 {
	total, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		return math.MaxInt64
	}
	return int64(total / 4)
})

// Memory returns the bytes that the memory store's rows take, and their limit.
func (s *Set) Memory() (used, limit int64) { return s.Store.Resident(), s.MaxMemory }

func (s *Set) room() room {
	switch free := s.MaxMemory - s.Store.Resident(); {
	case free <= 0:
		return full
	case free <= s.MaxMemory/crowdedWithin:
		return crowded
	}
	return roomy
}

func (st *stream) room() room { return room(st.crowding.Load()) }

// roomFor returns the least room among a range's copies.
func (s *Set) roomFor(p *primary) room {
	least := s.room()
	for i := range p.followers {
		if f := &p.followers[i]; f.standing > copying && f.stream.room() > roomy {
			least = max(least, f.stream.room())
			f.stream.ask() // or nothing might tell us that it has room again
		}
	}
	return least
}

// hear notes a follower's room.
func (st *stream) hear(r room) {
	if room(st.crowding.Swap(uint32(r))) < r {
		st.set.evicting.Send()
	}
}

// admit returns the obstacle to storing more in a range, if any.
func (s *Set) admit(r *replica, c *call) string {
	if c.obstacle != makingRoom { // whatever the room: a burst is in before its primary hears of any crowding
		r.primary.debt += len(c.rowKey) + len(c.Value)
	}
	room := s.roomFor(r.primary)
	if room == roomy {
		return ""
	}
	waited := c.obstacle == makingRoom && s.ticks.Load()-c.parkedAt >= parkTicks-1
	switch s.evicting.Send(); {
	case room == crowded:
		return ""
	case waited || len(cacheRings(s.topo)) == 0:
		return outOfRoom
	}
	return makingRoom
}

func cacheRings(t *ring.Topology) (rings []uint16) {
	for _, table := range t.Tables() {
		if table.Cache {
			rings = append(rings, table.Ring)
		}
	}
	return rings
}

// leastRoom returns that of this node or of any follower.
func (s *Set) leastRoom() room {
	s.mu.RLock()
	defer s.mu.RUnlock()
	least := s.room()
	s.eachStream(func(st *stream) { least = max(least, st.room()) })
	return least
}
