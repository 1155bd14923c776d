package ledger

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/confchange"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/onehop-go/onehop/ring"
)

var errVoterChange = errors.New("a proposal may not change the voters; mark a voter as leaving, and remove it once its vote has moved")

// state is what the log's entries up to index add up to. It never changes, and
// its zero value is that of an empty log.
type state struct {
	index, term uint64
	topology    *ring.Topology
	conf        *pb.ConfState
}

// verdict says what became of one entry.
type verdict struct {
	term       uint64
	ticket     uint64           // a proposal's; otherwise 0
	refusal    error            // why the entry changed nothing
	configures bool             // the entry asked for a change of configuration
	change     *pb.ConfChangeV2 // that change, unless it was refused
}

// foundingState lies at index 1 rather than 0, so that a node with an empty log
// always begins with a snapshot.
func foundingState(t *ring.Topology, founder ring.NodeID) (state, error) {
	if t == nil {
		return state{}, errors.New("the topology is nil")
	}
	if _, ok := t.Member(founder); !ok {
		return state{}, fmt.Errorf("this node, %v, is not a member of the topology", founder)
	}
	conf := pb.EnsureConfState(&pb.ConfState{Voters: []uint64{uint64(founder)}})
	t, err := markVoters(t, conf.GetVoters())
	return state{index: 1, term: 1, topology: t, conf: conf}, err
}

// voters lists those who vote once any joint configuration is left.
func (s state) voters() []ring.NodeID   { return nodeIDs(s.conf.GetVoters()) }
func (s state) learners() []ring.NodeID { return nodeIDs(s.conf.GetLearners()) }
func (s state) joint() bool             { return len(s.conf.GetVotersOutgoing()) > 0 }
func (s state) soleVoter() bool         { return len(s.conf.GetVoters()) == 1 && !s.joint() }

func (s state) votes(id ring.NodeID) bool {
	return slices.Contains(s.conf.GetVoters(), uint64(id)) || slices.Contains(s.conf.GetVotersOutgoing(), uint64(id))
}

func (s state) includes(id ring.NodeID) bool {
	return s.votes(id) || slices.Contains(s.conf.GetLearners(), uint64(id))
}

func nodeIDs(ids []uint64) []ring.NodeID {
	out := make([]ring.NodeID, len(ids))
	for i, id := range ids {
		out[i] = ring.NodeID(id)
	}
	return out
}

// apply returns the state after a committed entry. A refusal is the same on
// every node. An entry that cannot be read is an error instead, because a newer
// build may have applied it.
func (s state) apply(entry *pb.Entry) (state, verdict, error) {
	cmd, err := decodeCommand(entry)
	if err != nil {
		return s, verdict{}, fmt.Errorf("entry %d: %w", entry.GetIndex(), err)
	}
	s.index, s.term = entry.GetIndex(), entry.GetTerm()
	v := verdict{term: s.term, ticket: cmd.ticket, configures: cmd.change != nil}
	next := s
	switch {
	case cmd.change != nil:
		next, v.refusal = s.configure(cmd.change)
	case cmd.delta != nil:
		next.topology, v.refusal = s.amend(*cmd.delta)
	}
	if v.refusal != nil {
		return s, v, nil
	}
	v.change = cmd.change
	return next, v, nil
}

// amend is the compare-and-set.
func (s state) amend(delta ring.Delta) (*ring.Topology, error) {
	if epoch := s.topology.Epoch(); delta.Base != epoch || delta.Epoch != epoch+1 {
		return nil, ErrStale
	}
	next, err := s.topology.Apply(delta)
	if err != nil {
		return nil, err
	}
	if err := keepsVoters(s.topology, next); err != nil {
		return nil, err
	}
	if !hasMembers(next, s.conf.GetVoters()) {
		return nil, ErrStale // it removes a node that the next epoch marks as a voter
	}
	return next, nil
}

// configure changes Raft's configuration. Member.Voter follows in one epoch, as
// the joint configuration is left: only then can the old voters go, and only
// then can the new ones do without them.
func (s state) configure(change *pb.ConfChangeV2) (state, error) {
	changer, err := changerFor(s.conf)
	if err != nil {
		return s, err
	}
	trk := &changer.Tracker
	if change.LeaveJoint() {
		trk.Config, trk.Progress, err = changer.LeaveJoint()
	} else if autoLeave, ok := change.EnterJoint(); ok {
		trk.Config, trk.Progress, err = changer.EnterJoint(autoLeave, change.GetChanges()...)
	} else {
		trk.Config, trk.Progress, err = changer.Simple(change.GetChanges()...)
	}
	if err != nil {
		return s, err
	}
	s.conf = trk.ConfState()
	if !hasMembers(s.topology, s.conf.GetVoters()) {
		return s, ErrStale // an earlier entry removed the candidate
	}
	if !s.joint() {
		s.topology, err = markVoters(s.topology, s.conf.GetVoters())
	}
	return s, err
}

// changerFor loads conf into Raft's own rules for changing it, which report
// errors where a RawNode would panic.
func changerFor(conf *pb.ConfState) (changer confchange.Changer, err error) {
	changer.Tracker = tracker.MakeProgressTracker(1, 0)
	changer.Tracker.Config, changer.Tracker.Progress, err = confchange.Restore(changer, pb.EnsureConfState(conf))
	return changer, err
}

// markVoters returns t, or its successor if Member.Voter has to change.
func markVoters(t *ring.Topology, voters []uint64) (*ring.Topology, error) {
	draft := t.Edit()
	for _, m := range t.Members() {
		if votes := slices.Contains(voters, uint64(m.ID)); votes != m.Voter {
			m.Voter = votes
			draft.SetMember(m)
		}
	}
	if !draft.Changed() {
		return t, nil
	}
	return draft.Done()
}

func keepsVoters(base, next *ring.Topology) error {
	if !slices.Equal(markedVoters(base), markedVoters(next)) {
		return errVoterChange
	}
	return nil
}

// markedVoters lists, by id, the members whose Voter is set.
func markedVoters(t *ring.Topology) []ring.NodeID {
	var ids []ring.NodeID
	for _, m := range t.Members() {
		if m.Voter {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func hasMembers(t *ring.Topology, ids []uint64) bool {
	return t != nil && !slices.ContainsFunc(ids, func(id uint64) bool {
		_, ok := t.Member(ring.NodeID(id))
		return !ok
	})
}

func (s state) snapshot() (*pb.Snapshot, error) {
	data, err := s.topology.Since(0).MarshalBinary()
	return &pb.Snapshot{Data: data, Metadata: s.metadata()}, err
}

func (s state) metadata() *pb.SnapshotMetadata {
	return &pb.SnapshotMetadata{Index: new(s.index), Term: new(s.term), ConfState: proto.CloneOf(s.conf)}
}

// restoreState checks a snapshot fully, and returns the state that it holds.
func restoreState(snapshot *pb.Snapshot) (state, error) {
	meta := snapshot.GetMetadata()
	s := state{index: meta.GetIndex(), term: meta.GetTerm(), conf: pb.EnsureConfState(meta.GetConfState())}
	var whole ring.Delta
	if err := whole.UnmarshalBinary(snapshot.GetData()); err != nil {
		return state{}, err
	}
	var err error
	if s.topology, err = s.topology.Apply(whole); err != nil {
		return state{}, err
	}
	changer, err := changerFor(s.conf)
	if err != nil {
		return state{}, err
	}
	if err := s.conf.Equivalent(changer.Tracker.ConfState()); err != nil {
		return state{}, err
	}
	if s.index == 0 || s.index > maxCounter || s.term == 0 || len(s.voters()) == 0 || !hasMembers(s.topology, s.conf.GetVoters()) {
		return state{}, errors.New("the snapshot lacks an index, a term or its voters")
	}
	return s, nil
}
