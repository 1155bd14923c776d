// Package steward decides a cluster's next topology. It is pure: a topology,
// the nodes' reports and the time go in, and a proposal comes out. It runs on
// the Raft leader. Safety never rests on its judgment of who is alive.
package steward

import (
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/replica"
)

// Wish is what a node wants to be doing.
type Wish uint8

// The wishes.
const (
	Serve Wish = iota
	Rest       // it is about to stop, and will be back
	Leave      // it is going for good
)

// Report is what a node has to say. It repeats it for as long as it is true,
// so a new steward needs nothing from the last.
type Report struct {
	From     ring.Member // its ID, Node, Boot and Volatile
	Wish     Wish
	Suspects []ring.NodeID // may be dead
	Stalled  []ring.NodeID // are holding up its ranges
	Claims   []replica.Claim
	Pulse    *replica.Pulse // set if it has changed

	// An operator's orders. The last two touch only members that do not answer.
	Order   *protocol.Order
	Evict   []ring.NodeID // rebuild their copies now
	Abandon []ring.NodeID // the same, giving up what only they had

	// Silent holds the members of [Report.Doubts] that failed the steward's own
	// probe, each with the start that was probed.
	Silent map[ring.NodeID]uint64 `msgpack:"-"`
	// Progress holds the answers of [Report.Fellows].
	Progress map[ring.NodeID]Progress `msgpack:"-"`
}

// Doubts returns the nodes to probe before the report is weighed.
func (r *Report) Doubts(t *ring.Topology) []ring.NodeID {
	ids := slices.DeleteFunc(slices.Concat(r.Suspects, r.Stalled, r.Evict, r.Abandon), func(id ring.NodeID) bool {
		_, known := t.Member(id)
		return !known
	})
	if len(r.Stalled) > 0 || r.Wish != Rest && !Granted(t, r.From, r.Wish) {
		ids = append(ids, r.From.ID)
	}
	if _, known := t.Member(r.From.ID); !known {
		for _, m := range namesakes(t.Members(), r.From) {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (r *Report) silent(m ring.Member) bool {
	boot, ok := r.Silent[m.ID]
	return ok && boot >= m.Boot
}

// Granted reports whether a topology shows a node as it wishes to be.
func Granted(t *ring.Topology, self ring.Member, wish Wish) bool {
	m, known := t.Member(self.ID)
	switch {
	case wish == Rest:
		return !known || m.Down
	case !known:
		return wish == Leave
	case m.Boot != self.Boot || m.Down:
		return false
	}
	return (m.Phase == ring.Leaving) == (wish == Leave || replaced(t.Members(), m))
}

func namesakes(members []ring.Member, of ring.Member) (others []ring.Member) {
	for _, m := range members {
		if m.Name == of.Name && m.ID != of.ID {
			others = append(others, m)
		}
	}
	return others
}

// replaced reports whether a newer store has taken over m's name.
func replaced(members []ring.Member, m ring.Member) bool {
	return slices.ContainsFunc(namesakes(members, m), func(heir ring.Member) bool { return heir.Phase != ring.Leaving })
}

// Steward remembers only what damps its decisions.
type Steward struct {
	self        ring.NodeID
	reconciled  uint64 // the epoch that needs no more work
	records     map[ring.NodeID]*record
	accusations map[accusation]period
	doubtful    map[ring.NodeID]bool // have held up replication since all ranges were last settled
	rebuilding  time.Duration        // since when the copies of an overdue member are being made; 0 if none are
	restarted   *time.Duration       // when its own node did; nil if the cluster did not start with it
	meter
}

// New returns the steward for one spell of leadership.
func New(self ring.NodeID) *Steward {
	return &Steward{
		self: self, records: map[ring.NodeID]*record{}, accusations: map[accusation]period{}, doubtful: map[ring.NodeID]bool{},
		meter: meter{loads: map[ring.Span]load{}, pulses: map[ring.NodeID]*replica.Pulse{}},
	}
}

// Decision is the outcome of a step.
type Decision struct {
	Next     *ring.Topology // nil if nothing is to change
	Reasons  []string
	Refusals []string // by index of report; empty where there is none
}

// step is a decision in the making.
type step struct {
	*Steward
	*ring.Draft
	topo    *ring.Topology
	now     time.Duration
	reasons []string

	graduates      map[ring.NodeID]bool // learners that this step has recorded as in sync
	witnessAwaited bool                 // by some range, so time alone may call for a change
}

// Step decides what follows t. Now is on any monotonic clock.
func (s *Steward) Step(t *ring.Topology, reports []Report, now time.Duration) (d Decision, err error) {
	st := &step{Steward: s, Draft: t.Edit(), topo: t, now: now, graduates: map[ring.NodeID]bool{}}
	for i := range reports {
		st.record(&reports[i]) // first, while the draft's ranges are still t's
		st.measure(&reports[i])
	}
	st.SetLoads(st.loadOf)
	for i := range reports {
		st.hear(&reports[i])
		d.Refusals = append(d.Refusals, st.grant(&reports[i]))
	}
	st.judge()
	st.evictOverdue()
	st.shape()
	if st.Changed() || s.reconciled != t.Epoch() {
		st.reconcile()
	}
	if !st.Changed() {
		if !st.witnessAwaited {
			s.reconciled = t.Epoch()
		}
		return d, nil
	}
	renewed, err := RenewIndexes(t, st.Draft)
	if err != nil {
		return d, err
	}
	for _, name := range renewed {
		st.reasons = append(st.reasons, "index "+name+" has lost entries, and is built anew")
	}
	d.Reasons = st.reasons
	d.Next, err = st.Done()
	return d, err
}

func (st *step) because(m ring.Member, what string) {
	st.reasons = append(st.reasons, fmt.Sprintf("%s %s", m.Name, what))
}

// record makes learners in sync, if their ranges have not changed since the
// primary began to wait for them.
func (st *step) record(r *Report) {
	for _, c := range r.Claims {
		i := st.topo.Locate([]byte(c.Start))
		if i < 0 || st.topo.Range(i).Revision != c.Revision || st.topo.Range(i).Primary() != r.From.ID {
			continue
		}
		if rng := st.Range(i); slices.Contains(rng.Learners, c.Learner) {
			st.SetReplicas(i, append(slices.Clone(rng.InSync), c.Learner), without(rng.Learners, c.Learner))
			st.graduates[c.Learner] = true
			st.copied += st.loadOf(rng.Span).Bytes
			st.pace.bytes += st.loadOf(rng.Span).Bytes
		}
	}
}

func without(ids []ring.NodeID, gone ...ring.NodeID) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ring.NodeID) bool { return slices.Contains(gone, id) })
}

func (st *step) count(is func(ring.Member) bool) (n int) {
	for _, m := range st.Members() {
		if is(m) {
			n++
		}
	}
	return n
}

func up(m ring.Member) bool      { return !m.Down }
func staying(m ring.Member) bool { return !m.Down && m.Phase != ring.Leaving }

// Floor returns how many members must be up for every table to take writes.
func Floor(t *ring.Topology) (floor int) {
	for _, table := range t.Tables() {
		first, _ := t.RangesOf(table)
		floor = max(floor, t.Floor(first))
	}
	return floor
}
