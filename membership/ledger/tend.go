package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/onehop-go/onehop/ring"
)

const (
	downPatience   = 5 * time.Second  // a voter that restarts within this keeps its vote
	catchUpTimeout = 5 * time.Second  // then a learner is dropped
	shunLength     = 15 * time.Second // before a dropped learner is tried again
	silenceLimit   = 3 * heartbeatTicks * tickInterval
)

// tending is what a leader remembers in order to look after the voters.
type tending struct {
	changing  bool           // a change of configuration is logged but not yet applied
	content   *ring.Topology // needs no change, so that an idle leader does no planning
	downSince map[ring.NodeID]time.Time
	shunnedAt map[ring.NodeID]time.Time
	trials    map[ring.NodeID]trial
}

// trial is a learner's task: to reach an index in time.
type trial struct {
	began time.Time
	index uint64
}

func newTending() tending {
	return tending{shunnedAt: map[ring.NodeID]time.Time{}, trials: map[ring.NodeID]trial{}}
}

// tend takes the next step towards the voters that the topology calls for.
// Newcomers first catch up as learners. Then all votes move in one joint
// change, so that no even number of voters is ever left standing. A leader
// never removes itself: its heir does, and so knows that the removal is
// committed even if the old leader then vanishes.
func (n *node) tend() {
	o, s := n.office, n.store.applied
	if o == nil || o.changing || n.raft.BasicStatus().LeadTransferee != raft.None {
		return
	}
	if s.joint() {
		if slices.Contains(s.voters(), n.id) {
			n.configure(pb.ConfChangeTransitionAuto, nil) // leaves the joint configuration
		} else {
			n.handOver(s.voters())
		}
		return
	}
	if o.content == s.topology {
		return
	}
	voters, learners := s.voters(), s.learners()
	target := n.targetVoters()
	newcomers, retiring := without(target, voters), without(voters, target)
	if slices.Contains(retiring, n.id) && n.handOver(without(voters, retiring)) {
		return
	}
	switch spare, missing := without(learners, target), without(newcomers, learners); {
	case len(spare) > 0:
		n.configure(pb.ConfChangeTransitionAuto, changes(pb.ConfChangeRemoveNode, spare[:1]))
	case len(missing) > 0:
		n.configure(pb.ConfChangeTransitionAuto, changes(pb.ConfChangeAddLearnerNode, missing[:1]))
	case len(newcomers)+len(retiring) == 0:
		if len(o.shunnedAt) == 0 && len(o.downSince) == 0 { // or time alone may change the target
			o.content = s.topology
		}
	case n.canTakeOver(target, newcomers):
		n.log.Info("ledger changes its voters", "from", voters, "to", target)
		n.configure(pb.ConfChangeTransitionJointExplicit,
			append(changes(pb.ConfChangeAddNode, newcomers), changes(pb.ConfChangeRemoveNode, retiring)...))
	}
}

// targetVoters adds the leader's own observations, and its patience, to chooseVoters.
func (n *node) targetVoters() []ring.NodeID {
	o, s := n.office, n.store.applied
	n.judgeLearners()
	if n.awaitsDownVoters() {
		return s.voters()
	}
	maps.DeleteFunc(o.heard, func(id ring.NodeID, _ time.Time) bool { return !s.includes(id) })
	maps.DeleteFunc(o.shunnedAt, func(_ ring.NodeID, at time.Time) bool { return time.Since(at) >= shunLength })
	return chooseVoters(s.topology.Members(), outlook{
		leader:   n.id,
		learners: s.learners(),
		silent:   slices.DeleteFunc(s.voters(), n.answers),
		shunned:  slices.Collect(maps.Keys(o.shunnedAt)),
	})
}

// awaitsDownVoters reports whether all that ails the voters is that some went
// down a moment ago.
func (n *node) awaitsDownVoters() bool {
	o, s := n.office, n.store.applied
	urgent := len(s.voters()) != votersWanted(s.topology.Members())
	down := map[ring.NodeID]time.Time{}
	for _, id := range s.voters() {
		m, _ := s.topology.Member(id)
		urgent = urgent || m.Phase == ring.Leaving
		if m.Down {
			down[id] = cmp.Or(o.downSince[id], time.Now())
			urgent = urgent || time.Since(down[id]) >= downPatience
		}
	}
	o.downSince = down
	return len(down) > 0 && !urgent
}

// judgeLearners sets new learners their trial, and shuns those that failed it.
func (n *node) judgeLearners() {
	o, learners := n.office, n.store.applied.learners()
	maps.DeleteFunc(o.trials, func(id ring.NodeID, _ trial) bool { return !slices.Contains(learners, id) })
	for _, id := range learners {
		if t, ok := o.trials[id]; !ok {
			o.trials[id] = trial{time.Now(), n.store.applied.index}
		} else if time.Since(t.began) >= catchUpTimeout && !n.caughtUp(id) {
			n.log.Warn("ledger drops a learner that did not catch up", "peer", id)
			o.shunnedAt[id] = time.Now()
		}
	}
}

// canTakeOver reports whether target could commit now. A joint configuration
// cannot be undone, so it would otherwise freeze the ledger.
func (n *node) canTakeOver(target, newcomers []ring.NodeID) bool {
	lagging := slices.DeleteFunc(slices.Clone(newcomers), n.caughtUp)
	silent := slices.DeleteFunc(slices.Clone(target), n.answers)
	return len(lagging) == 0 && 2*len(silent) < len(target)
}

func (n *node) caughtUp(learner ring.NodeID) bool {
	return n.answers(learner) && n.match(learner) >= n.office.trials[learner].index
}

func (n *node) answers(id ring.NodeID) bool {
	return id == n.id || time.Since(n.office.heard[id]) <= silenceLimit
}

// match is the last index that a peer is known to hold.
func (n *node) match(id ring.NodeID) (index uint64) {
	n.raft.WithProgress(func(peer uint64, _ raft.ProgressType, pr tracker.Progress) {
		if peer == uint64(id) {
			index = pr.Match
		}
	})
	return index
}

// handOver offers the leadership to the fittest of the given voters that
// answers, and reports whether there was one.
func (n *node) handOver(voters []ring.NodeID) bool {
	var heirs []ring.Member
	for _, id := range voters {
		if m, _ := n.store.applied.topology.Member(id); id != n.id && n.answers(id) {
			heirs = append(heirs, m)
		}
	}
	if len(heirs) == 0 {
		return false
	}
	heir := slices.MinFunc(heirs, func(a, b ring.Member) int {
		return cmp.Or(
			prefer(a.Phase != ring.Leaving, b.Phase != ring.Leaving),
			prefer(!a.Down, !b.Down),
			cmp.Compare(n.match(b.ID), n.match(a.ID)),
		)
	})
	// An offer stands while its heir answers, so that two heirs do not compete.
	if pending := ring.NodeID(n.raft.BasicStatus().LeadTransferee); !n.answers(pending) {
		n.raft.TransferLeader(uint64(heir.ID))
	}
	return true
}

func (n *node) configure(how pb.ConfChangeTransition, changes []*pb.ConfChangeSingle) {
	n.office.changing = n.raft.ProposeConfChange(&pb.ConfChangeV2{Transition: how.Enum(), Changes: changes}) == nil
}

func changes(kind pb.ConfChangeType, ids []ring.NodeID) []*pb.ConfChangeSingle {
	var list []*pb.ConfChangeSingle
	for _, id := range ids {
		list = append(list, &pb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(uint64(id))})
	}
	return list
}

func without(ids, others []ring.NodeID) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ring.NodeID) bool { return slices.Contains(others, id) })
}
