package ledger

import (
	"cmp"
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// VotersComplete reports whether the leader has nothing left to do about t's
// voters: they are as many as the members that are up allow, they are spread
// over the zones, and none is leaving, or down with a replacement at hand.
func VotersComplete(t *ring.Topology) bool {
	return t != nil && slices.Equal(chooseVoters(t.Members(), outlook{}), markedVoters(t))
}

// outlook is what the leader knows beyond the topology.
type outlook struct {
	leader   ring.NodeID
	learners []ring.NodeID
	silent   []ring.NodeID // voters that have not answered lately
	shunned  []ring.NodeID // members that lately failed to catch up
}

// votersWanted counts members that are down, since they are expected back.
func votersWanted(members []ring.Member) int {
	staying := 0
	for _, m := range members {
		if m.Phase != ring.Leaving {
			staying++
		}
	}
	switch {
	case staying < 3:
		return 1
	case staying < 5:
		return 3
	default:
		return 5
	}
}

// chooseVoters returns, by id, the members who should vote. They are an odd
// number, and most of them are up. If no member that stays is up, the voters
// remain as they are.
func chooseVoters(members []ring.Member, o outlook) []ring.NodeID {
	var pool []ring.Member
	var current []ring.NodeID
	up := 0
	for _, m := range members {
		m.Down = m.Down && m.ID != o.leader
		if m.Voter {
			current = append(current, m.ID)
		}
		if m.Phase == ring.Leaving || !m.Voter && (m.Down || slices.Contains(o.shunned, m.ID)) {
			continue
		}
		pool = append(pool, m)
		if !m.Down {
			up++
		}
	}
	if up == 0 {
		slices.Sort(current)
		return current
	}
	count := min(votersWanted(members), len(pool), 2*up-1)
	if count%2 == 0 {
		count-- // the extra voter would survive no extra failure
	}
	var chosen []ring.NodeID
	inZone := map[string]int{}
	for range count {
		best := slices.MinFunc(pool, func(a, b ring.Member) int {
			return cmp.Or(
				prefer(!a.Down, !b.Down),
				cmp.Compare(inZone[a.Zone], inZone[b.Zone]),
				prefer(a.Voter, b.Voter),
				prefer(!slices.Contains(o.silent, a.ID), !slices.Contains(o.silent, b.ID)),
				prefer(!a.Volatile, !b.Volatile),
				prefer(a.ID == o.leader, b.ID == o.leader),
				prefer(slices.Contains(o.learners, a.ID), slices.Contains(o.learners, b.ID)),
			)
		})
		chosen = append(chosen, best.ID)
		inZone[best.Zone]++
		pool = slices.DeleteFunc(pool, func(m ring.Member) bool { return m.ID == best.ID })
	}
	slices.Sort(chosen)
	return chosen
}

// prefer orders true before false.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
