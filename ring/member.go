package ring

import (
	"cmp"
	"fmt"
	"slices"
)

// NodeID is the random identity of a node's store, and its Raft id. It lives
// and dies with the rows, and is never 0.
type NodeID uint64

// String returns the id in hexadecimal.
func (id NodeID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// ClusterID is the random identity of a cluster; 0 means none yet.
type ClusterID uint64

// String returns the id in hexadecimal.
func (id ClusterID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// Phase is how far a member is through its life in the cluster.
type Phase uint8

// The phases, in the order that a member passes through them.
const (
	Joining Phase = iota // holds tokens, and is still copying their rows
	Active               // has had all its copies
	Leaving              // holds no tokens; is being drained or given up
)

var phaseNames = [...]string{Joining: "joining", Active: "active", Leaving: "leaving"}

// String returns the phase's name in lower case.
func (p Phase) String() string {
	if int(p) >= len(phaseNames) {
		return fmt.Sprintf("Phase(%d)", uint8(p))
	}
	return phaseNames[p]
}

// Member is a node as its cluster records it. Two members share a name while
// one replaces the other.
type Member struct {
	Node
	ID       NodeID
	Boot     uint64 // counts the node's starts
	Volatile bool   // its store is memory
	Down     bool
	Phase    Phase
	Voter    bool // it votes on topology changes
}

// revised is a member with the epoch that last changed it.
type revised struct {
	Member
	revision uint64
}

// roster is an immutable list of members, sorted by name and then id.
type roster struct {
	members   []Member
	revisions []uint64
	index     map[NodeID]int
	active    int
}

func newRoster(list []revised) roster {
	slices.SortFunc(list, func(a, b revised) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	r := roster{
		members:   make([]Member, len(list)),
		revisions: make([]uint64, len(list)),
		index:     make(map[NodeID]int, len(list)),
	}
	for i, m := range list {
		r.members[i], r.revisions[i], r.index[m.ID] = m.Member, m.revision, i
		if m.Phase == Active {
			r.active++
		}
	}
	return r
}

func (r roster) member(id NodeID) (Member, bool) {
	i, ok := r.index[id]
	if !ok {
		return Member{}, false
	}
	return r.members[i], true
}

func (r roster) at(i int) revised { return revised{r.members[i], r.revisions[i]} }

// except lists every member but one.
func (r roster) except(id NodeID) []revised {
	list := make([]revised, 0, len(r.members)+1)
	for i, m := range r.members {
		if m.ID != id {
			list = append(list, r.at(i))
		}
	}
	return list
}

func (r roster) floor(replicas int) int { return max(1, min(replicas, r.active)-1) }

func (r roster) lacksAnyOf(other roster) bool {
	return slices.ContainsFunc(other.members, func(m Member) bool {
		_, ok := r.index[m.ID]
		return !ok
	})
}

// validate checks r, unless it equals old, which has passed already.
func (r roster) validate(epoch uint64, old roster) error {
	if slices.Equal(r.members, old.members) && slices.Equal(r.revisions, old.revisions) {
		return nil
	}
	if len(r.index) != len(r.members) {
		return invalid("two members have one id")
	}
	total := 0
	for i, m := range r.members {
		if err := m.Validate(); err != nil {
			return err
		}
		switch revision := r.revisions[i]; {
		case m.ID == 0:
			return invalid("member %q has no id", m.Name)
		case m.Phase > Leaving:
			return invalid("member %q is in unknown %v", m.Name, m.Phase)
		case revision == 0 || revision > epoch:
			return invalid("member %q has revision %d at epoch %d", m.Name, revision, epoch)
		}
		total += m.weight()
	}
	return checkTotalWeight(total)
}
