package steward

import (
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// reconcile moves every range one step towards its home, and members through their phases.
func (st *step) reconcile() {
	learning, returned := map[ring.NodeID]bool{}, st.returned()
	restless := st.restless()
	if len(restless) == 0 {
		clear(st.doubtful)
	}
	for _, i := range restless {
		st.arrive(i) // one that was stored as settled and still planned
		st.staff(i, returned)
		for _, id := range st.Range(i).Learners {
			learning[id] = true
		}
	}
	if len(learning) == 0 {
		st.pace, st.rebuilding = pace{}, 0
	} else if st.pace.since == 0 {
		st.pace = pace{since: st.now}
	}
	named, lacking := map[ring.NodeID]bool{}, map[ring.NodeID]bool{}
	for _, i := range restless {
		st.handOver(i, learning)
		r := st.arrive(i)
		for _, id := range r.Home {
			if !slices.Contains(r.InSync, id) && len(st.live(r.InSync)) > 0 {
				lacking[id] = true
			}
		}
		for _, ids := range [][]ring.NodeID{r.InSync, r.Learners, r.Home} {
			for _, id := range ids {
				named[id] = true
			}
		}
	}
	if len(learning)+len(lacking) == 0 {
		st.copied = 0
	}
	for _, m := range st.Members() {
		switch {
		case m.Phase == ring.Active && !m.Down && !lacking[m.ID] && st.graduates[m.ID]:
			st.because(m, "has caught up")
		case m.Phase == ring.Joining && !m.Down && !lacking[m.ID]:
			m.Phase = ring.Active
			st.SetMember(m)
			st.because(m, "has all its copies")
		case m.Phase == ring.Leaving && !named[m.ID] && !m.Voter:
			st.RemoveMember(m.ID)
			st.because(m, "is gone")
		}
	}
}

// restless lists the ranges that may need work, which in a large cluster are
// few: all but those at home on members that are up and staying.
func (st *step) restless() (indexes []int) {
	unsteady := map[ring.NodeID]bool{}
	for _, m := range st.Members() {
		if !staying(m) {
			unsteady[m.ID] = true
		}
	}
	for i := range st.Len() {
		if r := st.Range(i); r.Planned != 0 || !r.Settled() || slices.ContainsFunc(r.InSync, func(id ring.NodeID) bool { return unsteady[id] }) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// arrive ends the plan of a range that has settled, and returns the range.
func (st *step) arrive(i int) ring.Range {
	r := st.Range(i)
	if r.Planned != 0 && r.Settled() {
		st.Arrive(i)
	}
	return r
}

// Held reports whether a range may not move towards its home, for now. Only
// plans are held: a range may always return to a home that it has had.
func Held(s ring.Settings, r ring.Range) bool {
	return r.Planned != 0 && (s.Paused || s.Manual && r.Planned > s.Approved)
}

// returned lists the active members that are back in service as of this step.
func (st *step) returned() (ids []ring.NodeID) {
	for _, m := range st.Members() {
		if was, _ := st.topo.Member(m.ID); was.Down && !m.Down && m.Phase == ring.Active {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// regain returns the learners of a held range: members that take back the copy
// which their absence cost it. Otherwise each restart would leave it one fewer.
func (st *step) regain(i int, inSync, returned []ring.NodeID) (learners []ring.NodeID) {
	r := st.Range(i)
	if r.Planned <= st.topo.Epoch() && Held(st.topo.Settings(), r) { // if the hold is new, the learners are the plan's
		learners = st.live(r.Learners)
	}
	// The plan may take the range from the member. Then the sign is a loss since
	// the plan, which no absence from the home explains.
	unexplained := r.Revision > r.Planned && len(st.live(r.Home)) == len(r.Home)
	for _, id := range returned {
		short := len(inSync)+len(learners) < min(st.Floor(i)+1, len(r.Home))
		if short && !r.Holds(id) && (unexplained || slices.Contains(r.Home, id)) {
			learners = append(slices.Clip(learners), id)
		}
	}
	return without(learners, inSync...)
}

// live returns the members among ids that are up.
func (st *step) live(ids []ring.NodeID) []ring.NodeID {
	down := func(id ring.NodeID) bool {
		m, ok := st.Member(id)
		return !ok || m.Down
	}
	if !slices.ContainsFunc(ids, down) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), down)
}

// staff drops the copies that are down, promotes if it must, and names the learners.
func (st *step) staff(i int, returned []ring.NodeID) {
	r := st.Range(i)
	inSync, home := st.live(r.InSync), st.live(r.Home)
	if len(inSync) == len(r.InSync) && r.Settled() {
		return
	}
	if st.awaitsWitness(i, inSync) {
		st.witnessAwaited = true
		st.SetReplicas(i, r.InSync, nil)
		return
	}
	if len(inSync) == 0 {
		heirs := slices.Concat(st.live(r.Learners), home, st.spares(i))
		if last, _ := st.Member(r.Primary()); !st.isCache(i, last) || len(heirs) == 0 {
			st.SetReplicas(i, r.InSync, nil) // unavailable rather than silently empty
			return
		}
		inSync = heirs[:1]
	}
	if inSync[0] != r.Primary() {
		inSync = promote(inSync, home)
	}
	var learners []ring.NodeID
	if Held(st.Settings(), r) {
		learners = st.regain(i, inSync, returned)
	} else {
		learners = without(home, inSync...)
	}
	if short := st.Floor(i) - len(inSync); short > st.dependable(learners) {
		// Writes have stopped, so this cannot wait for the grace period.
		for _, id := range slices.Concat(st.live(r.Learners), home, st.spares(i)) {
			wanted := len(learners) < short || !st.doubtful[id] && st.dependable(learners) < short
			if wanted && !slices.Contains(inSync, id) && !slices.Contains(learners, id) {
				learners = append(learners, id)
			}
		}
	}
	if len(learners) == len(r.Learners) && len(without(learners, r.Learners...)) == 0 {
		learners = r.Learners // a mere change of order would restart their catch-up
	}
	st.SetReplicas(i, inSync, learners)
}

// dependable counts the learners that can be expected to catch up. A doubtful one
// answered the steward all along, so its return does not show that its peers reach it.
func (st *step) dependable(learners []ring.NodeID) (n int) {
	for _, id := range learners {
		if !st.doubtful[id] {
			n++
		}
	}
	return n
}

// spares returns the members that could take a copy, in an order that spreads ranges over them.
func (st *step) spares(i int) (ids []ring.NodeID) {
	members := st.Members()
	for k := range members {
		if m := members[(i+k)%len(members)]; staying(m) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// promote puts first the first of the candidates that is in sync, if any is.
func promote(inSync, candidates []ring.NodeID) []ring.NodeID {
	for _, id := range candidates {
		if slices.Contains(inSync, id) {
			return append([]ring.NodeID{id}, without(inSync, id)...)
		}
	}
	return inSync
}

// handOver gives the primary role to its wanted holder, and drops surplus
// copies. A node that is still learning somewhere gets no roles: it may be
// unable to reach a peer, and clients then see one change, not many.
func (st *step) handOver(i int, learning map[ring.NodeID]bool) {
	r := st.Range(i)
	if r.Settled() || len(r.Learners) > 0 || len(st.live(r.InSync)) < len(r.InSync) || Held(st.Settings(), r) {
		return
	}
	heirs := r.Home[:1]
	if !slices.Contains(r.Home, r.Primary()) && !slices.Contains(r.InSync, r.Home[0]) {
		heirs = r.Home
	}
	inSync := promote(r.InSync, slices.DeleteFunc(slices.Clone(heirs), func(id ring.NodeID) bool { return learning[id] }))
	surplus := without(inSync[1:], r.Home...)
	surplus = surplus[:max(0, min(len(surplus), len(inSync)-len(r.Home)))]
	st.SetReplicas(i, without(inSync, surplus...), nil)
}
