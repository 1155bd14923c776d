package steward

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
)

const (
	// An accusation must stand this long, so that the others about the same fault are in.
	hearingTime = 300 * time.Millisecond
	// One that is not repeated lapses.
	accusationLife = 700 * time.Millisecond

	// A node that was put out of service stays out for a time that doubles
	// with each offence, until it has been good for a while.
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 16 * time.Second
	pardonAfter  = time.Minute
)

// record is what the steward remembers of a member.
type record struct {
	absentSince time.Duration
	backoff     time.Duration
	outUntil    time.Duration
}

type accusation struct{ by, of ring.NodeID }

type period struct{ first, last time.Duration }

func (st *step) recordOf(id ring.NodeID) *record {
	if st.records[id] == nil {
		st.records[id] = &record{absentSince: st.now}
	}
	return st.records[id]
}

func (st *step) mayReturn(id ring.NodeID) bool { return st.now >= st.recordOf(id).outUntil }

func (st *step) putDown(m ring.Member, why string) {
	r := st.recordOf(m.ID)
	if st.now-r.outUntil > pardonAfter {
		r.backoff = 0
	}
	r.backoff = min(max(firstBackoff, 2*r.backoff), maxBackoff)
	r.outUntil, r.absentSince = st.now+r.backoff, st.now
	m.Down = true
	st.SetMember(m)
	st.because(m, why)
}

// hear puts down at once the members that the steward cannot reach either.
// An accusation of one that it can reach waits for judgment.
func (st *step) hear(r *Report) {
	for _, id := range slices.Sorted(maps.Keys(r.Silent)) {
		if m, ok := st.Member(id); ok && !m.Down && r.silent(m) {
			st.putDown(m, "does not answer")
		}
	}
	for _, id := range r.Stalled {
		a := accusation{r.From.ID, id}
		p, standing := st.accusations[a]
		if !standing {
			p.first = st.now
		}
		st.accusations[a] = period{p.first, st.now}
	}
}

// judge handles nodes that answer the steward but hold each other up. It puts
// down one: the one most involved, so that a slow node which accuses
// everybody goes itself.
func (st *step) judge() {
	blame, due := map[ring.NodeID]int{}, false
	for a, p := range st.accusations {
		if len(st.live([]ring.NodeID{a.by, a.of})) < 2 || st.now-p.last > accusationLife {
			delete(st.accusations, a)
			continue
		}
		blame[a.by] += 2
		blame[a.of] += 3
		due = due || p.last-p.first >= hearingTime
	}
	// When all are slow, as under overload, putting down more would only make it worse.
	if !due || st.count(up)-1 < (len(st.Members())+1)/2 {
		return
	}
	if _, ok := blame[st.self]; ok {
		blame[st.self]-- // all else being equal, spare an election
	}
	worst := slices.MaxFunc(slices.Sorted(maps.Keys(blame)), func(a, b ring.NodeID) int { return cmp.Compare(blame[a], blame[b]) })
	m, _ := st.Member(worst)
	st.putDown(m, "is holding up replication")
	st.doubtful[worst] = true
	clear(st.accusations)
}

// Braked reports whether so many members are down at once that the cause is
// probably common and passing. Rebuilding their copies would only load the rest.
func Braked(members []ring.Member) bool {
	down, all := 0, 0
	for _, m := range members {
		if m.Phase != ring.Leaving {
			if all++; m.Down {
				down++
			}
		}
	}
	return down > 1 && 3*down >= all
}

// evictOverdue has the copies of members rebuilt elsewhere once their grace period is over.
func (st *step) evictOverdue() {
	maps.DeleteFunc(st.records, func(id ring.NodeID, _ *record) bool {
		_, ok := st.Member(id)
		return !ok
	})
	braked := Braked(st.Members())
	for _, m := range st.Members() {
		r := st.recordOf(m.ID)
		// One that goes down during a rebuilding may be overloaded by it, and
		// giving it up too would only pass the load on to the next.
		if !m.Down || braked || st.rebuilding > 0 && r.absentSince >= st.rebuilding {
			r.absentSince = st.now
		}
		overdue := m.Phase != ring.Leaving && st.now-r.absentSince > st.topo.Settings().Grace
		if overdue && st.count(staying) > 0 && !st.irreplaceable(m) {
			st.dismiss(m, "has been down past the grace period")
			st.rebuilding = cmp.Or(st.rebuilding, st.now)
		}
	}
}
