package chaos

import (
	"slices"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// A storm keeps the number of nodes in these bounds, if it starts within them.
const fewestNodes, mostNodes = 3, 7

// reachOf allows for the memory store, where a node's end is its store's.
func (s *storm) reachOf(f *fault) reach {
	if f.ends && s.opts.Store == vnode.Memory {
		return aStore
	}
	return f.reach
}

// allows reports whether the promises would still hold after the fault. They
// need one in-sync copy of each range, and a majority of the voters, to survive.
func (s *storm) allows(t *ring.Topology, f *fault, victim string) bool {
	staying := s.names(func(n *node) bool { return !n.gone && !n.leaving })
	if f.nodes > 0 && len(staying) >= mostNodes || f.nodes < 0 && (len(staying) <= fewestNodes || len(staying) < len(s.Nodes())) {
		return false
	}
	calm := !slices.ContainsFunc(s.repairs, func(r repair) bool { return r.harm == oneNode || r.harm == manyNodes })
	switch harm, bereaved := s.reachOf(f), countsOn(t, s.lost); {
	case harm == aStore:
		// Only the steward can tell that t is the latest topology.
		status := s.glance()
		return calm && !bereaved && status.Steward != "" && status.Epoch == t.Epoch() && canSpare(t, victim, s.lost)
	case bereaved:
		// Until the cluster knows of the loss, it must not be driven to drop
		// all the other copies in favour of the one that is gone.
		return f.nodes >= 0 && (harm == nobody || harm == oneNode && calm)
	default:
		return true
	}
}

// countsOn reports whether one of the stores is still a voter, or in sync for a range.
func countsOn(t *ring.Topology, stores map[ring.NodeID]bool) bool {
	for _, m := range t.Members() {
		if m.Voter && stores[m.ID] {
			return true
		}
	}
	for _, r := range t.Ranges() {
		if slices.ContainsFunc(r.InSync, func(id ring.NodeID) bool { return stores[id] }) {
			return true
		}
	}
	return false
}

// canSpare reports whether the named node is a member, and two other voters
// and two other copies of all that it holds would outlive it. The second copy
// allows for one being dropped at this moment.
func canSpare(t *ring.Topology, name string, lost map[ring.NodeID]bool) bool {
	var victim ring.NodeID
	var otherVoters int
	for _, m := range t.Members() {
		switch {
		case lost[m.ID]:
		case m.Name == name:
			victim = m.ID
		case m.Voter:
			otherVoters++
		}
	}
	for _, r := range t.Ranges() {
		if r.Holds(victim) && len(r.InSync) < 3 && (len(r.InSync) < 2 || slices.Contains(r.InSync, victim)) {
			return false
		}
	}
	return victim != 0 && otherVoters >= 2
}
