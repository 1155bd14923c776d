package ledger

import (
	"fmt"
	"log/slog"
	"math"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onehop-go/onehop/ring"
)

const (
	tickInterval   = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 14 // Raft draws each time-out from one to two times this

	maxElectionTimeout = 2 * electionTicks * tickInterval

	maxAppendBytes     = 1 << 20 // in one message, unless one entry is larger
	maxInflightAppends = 64
	maxInflightBytes   = 8 << 20
)

// node joins Raft to the disk and the network. One goroutine owns it.
type node struct {
	id     ring.NodeID
	log    *slog.Logger
	store  *storage
	outbox *outbox
	show   func(t *ring.Topology, leader ring.NodeID, err error)

	raft        *raft.RawNode
	leaderHeard time.Time // when a leader last spoke
	rush        *rush     // nil unless an election is being hurried
	office      *office   // nil unless this node leads
	stranger    lineage   // the last one logged, so that each is logged once
	err         error     // once set, nothing more is written or sent
}

// restart starts Raft afresh from what is stored, as after a crash.
func (n *node) restart() {
	n.resign(ErrNotLeader)
	n.raft, n.err = raft.NewRawNode(&raft.Config{
		ID:              uint64(n.id),
		ElectionTick:    electionTicks,
		HeartbeatTick:   heartbeatTicks,
		Storage:         n.store,
		Applied:         n.store.applied.index,
		MaxSizePerMsg:   maxAppendBytes,
		MaxInflightMsgs: maxInflightAppends,
		// Without a limit, a read's index is applied in the Ready that confirms it.
		MaxCommittedSizePerReady:  math.MaxUint64,
		MaxInflightBytes:          maxInflightBytes,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    &raft.DefaultLogger{Logger: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)},
	})
	n.startRush(0)
}

func (n *node) found(first state) error {
	old := n.store.lineage
	next := lineage{first.topology.Cluster(), first.topology.Generation(), n.id}
	if !next.supersedes(old) {
		return fmt.Errorf("%w: it follows generation %d of cluster %v", ErrFounded, old.Generation, old.Cluster)
	}
	n.reset(next, first)
	return nil
}

// reset replaces the log with one of another lineage.
func (n *node) reset(next lineage, first state) {
	if err := n.store.reset(next, first); err != nil {
		n.fail(err)
		return
	}
	n.log.Info("ledger begins a new log", "generation", next.Generation, "founder", next.Founder)
	n.restart()
}

func (n *node) fail(err error) {
	n.err = fmt.Errorf("the ledger in %q has stopped; repair the disk and restart the node: %w", n.store.file.dir, err)
}

// idle reports whether time means nothing to this node, as on most nodes of a large cluster.
func (n *node) idle() bool {
	return !n.store.applied.votes(n.id) && n.raft.BasicStatus().Lead == raft.None
}

func (n *node) tick() {
	n.raft.Tick()
	// Raft never times out on a non-voter, which would name its last leader for ever.
	if time.Since(n.leaderHeard) > maxElectionTimeout {
		_ = n.raft.ForgetLeader() // cannot fail, and a leader ignores it
	}
}

func (n *node) receive(m message) {
	if n.err != nil || !n.admit(m) || !n.plausible(m) || !n.screen(m) {
		return
	}
	if m.fromLeader() {
		n.leaderHeard = time.Now()
	}
	if n.office != nil && n.store.applied.includes(m.sender()) {
		n.office.heard[m.sender()] = time.Now()
	}
	before := n.raft.BasicStatus()
	n.step(m)
	// A learner that returns with a higher term unseats the leader, and nobody else is standing.
	if before.RaftState == raft.StateLeader && m.GetType() == pb.MsgAppResp && n.raft.BasicStatus().Lead == raft.None {
		n.startRush(0)
	}
}

// admit reports whether m belongs to this node's log, after following a leader
// into a newer generation.
func (n *node) admit(m message) bool {
	own := n.store.lineage
	switch {
	case m.lineage == own:
		return true
	case m.lineage.supersedes(own):
		if !m.fromLeader() {
			return false
		}
		n.reset(m.lineage, state{})
		return n.err == nil
	case m.lineage != n.stranger:
		n.stranger = m.lineage
		n.log.Warn("ledger ignores a peer of another cluster, an older generation or a rival recovery",
			"peer", m.sender(), "theirs", m.lineage, "ours", own)
	}
	return false
}

// plausible refuses claims about entries that this node never stored, which Raft would trust.
func (n *node) plausible(m message) bool {
	last := n.store.lastIndex()
	switch m.GetType() {
	case pb.MsgHeartbeat:
		return m.GetCommit() <= last
	case pb.MsgAppResp:
		return m.GetIndex() <= last
	default:
		return true
	}
}

// step survives the panic with which Raft meets a message that contradicts its
// log. Dropping all that is not yet stored is as safe as a crash.
func (n *node) step(m message) {
	defer func() {
		if cause := recover(); cause != nil {
			n.log.Error("ledger refuses a message that contradicts its log", "peer", m.sender(), "cause", cause)
			n.restart()
		}
	}()
	_ = n.raft.Step(m.Message) // fails only for a reply from a node that has been removed
}

// advance does all the work that is due.
func (n *node) advance() {
	for n.err == nil {
		if !n.raft.HasReady() {
			n.pressRush() // no sooner, or a campaign could cancel a ballot that is not yet sent
			n.publish()
			n.tend()
		}
		if !n.raft.HasReady() {
			return
		}
		if err := n.handle(n.raft.Ready()); err != nil {
			n.fail(err)
		}
	}
}

// handle stores before it sends or applies, as Raft requires.
func (n *node) handle(rd raft.Ready) error {
	if err := n.store.save(rd); err != nil {
		return err
	}
	for _, m := range rd.Messages {
		if err := n.send(m); err != nil {
			return err
		}
	}
	var verdicts []verdict
	for _, entry := range rd.CommittedEntries {
		next, result, err := n.store.applied.apply(entry)
		if err != nil {
			return err
		}
		// First, because a change of configuration may send a snapshot, which must hold that change.
		n.store.applied = next
		if result.change != nil {
			n.raft.ApplyConfChange(result.change)
		}
		verdicts = append(verdicts, result)
	}
	n.raft.Advance(rd)
	n.show(n.store.applied.topology, n.leader(), nil) // before any caller is answered
	if n.office != nil {
		n.office.answer(verdicts, rd.ReadStates, n.store.applied)
	}
	n.publish()
	return n.store.compactIfDue()
}

func (n *node) send(m *pb.Message) error {
	data, err := message{n.store.lineage, m}.encode()
	if err != nil {
		return err
	}
	n.noteSent(m)
	p := parcel{data: data, snapshot: m.GetType() == pb.MsgSnap}
	if to := ring.NodeID(m.GetTo()); !n.outbox.post(to, p) {
		n.reportSent(to, p.snapshot, false)
	}
	return nil
}

// reportSent tells Raft what became of messages, so that it sends lost ones again.
func (n *node) reportSent(to ring.NodeID, snapshot, delivered bool) {
	status := raft.SnapshotFinish
	if !delivered {
		status = raft.SnapshotFailure
		n.raft.ReportUnreachable(uint64(to))
	}
	if snapshot {
		n.raft.ReportSnapshot(uint64(to), status)
	}
}

// leader is the leader that the ledger shows. An elected node does not count
// until it has applied an entry of its own term: until then its topology may be
// behind, and it may still learn that it has been removed.
func (n *node) leader() ring.NodeID {
	status, applied := n.raft.BasicStatus(), n.store.applied
	if !applied.includes(n.id) || status.RaftState == raft.StateLeader && applied.term != status.GetTerm() {
		return 0
	}
	return ring.NodeID(status.Lead)
}

// publish shows the node's state, and takes or leaves office to match it.
func (n *node) publish() {
	leader, term := n.leader(), n.raft.BasicStatus().GetTerm()
	n.show(n.store.applied.topology, leader, nil)
	if n.office != nil && (leader != n.id || n.office.term != term) {
		n.resign(ErrNotLeader)
	}
	if n.office == nil && leader == n.id {
		n.takeOffice(term)
	}
}
