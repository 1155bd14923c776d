package ledger

import (
	"cmp"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onehop-go/onehop/ring"
)

const (
	rushLength   = 2 * time.Second       // then Raft's own time-outs carry on alone
	rushStagger  = 5 * time.Millisecond  // between the campaigns of successive voters
	firstRetry   = 25 * time.Millisecond // doubles with each campaign
	longestRetry = 200 * time.Millisecond
	splitRetry   = 10 * time.Millisecond  // after a refused vote, for a rival to show that it won
	ballotTime   = 150 * time.Millisecond // left to a vote in progress, which waits for two disks
	lastWords    = 50 * time.Millisecond  // how long a dead leader's messages may still arrive
)

// rush hurries an election when there is reason to think that nobody leads.
// It only campaigns early and drops messages, so it cannot harm Raft's safety;
// and its campaigns begin with a pre-vote, which voters who still hear a leader
// ignore.
//
// Voters in a rush back only a candidate who outranks them, and answer any
// other by standing themselves. So the best log wins in one round, whichever
// voter learns of the death first.
type rush struct {
	dead    ring.NodeID // the leader, if its death is the reason
	began   time.Time
	stagger time.Duration // this voter's delay
	retry   time.Duration
	next    time.Time // of the next campaign
	held    time.Time // no campaign before this: a ballot is under way
}

// alarm fires when the next campaign is due; never, without a rush.
func (r *rush) alarm() <-chan time.Time {
	if r == nil {
		return nil
	}
	return time.After(time.Until(r.next))
}

func (r *rush) hold() {
	r.held = time.Now().Add(ballotTime)
	r.next = r.held.Add(r.stagger)
}

func (n *node) startRush(dead ring.NodeID) {
	n.rush = nil
	if !n.store.applied.votes(n.id) {
		return
	}
	r := &rush{dead: dead, began: time.Now(), retry: firstRetry}
	for _, id := range n.store.applied.voters() {
		if id < n.id && id != dead {
			r.stagger += rushStagger
		}
	}
	r.next = r.began.Add(r.stagger)
	n.rush = r
}

func (n *node) suspect(id ring.NodeID) {
	if id == n.id || id == 0 {
		return
	}
	status := n.raft.BasicStatus()
	if n.office != nil {
		delete(n.office.heard, id)
	}
	if status.Lead == uint64(id) {
		_ = n.raft.ForgetLeader() // cannot fail
		n.startRush(id)
	}
}

// pressRush campaigns if that is due, and ends a rush that is over.
func (n *node) pressRush() {
	r, now := n.rush, time.Now()
	switch {
	case r == nil:
	case n.raft.BasicStatus().Lead != raft.None || now.Sub(r.began) > rushLength || !n.store.applied.votes(n.id):
		n.rush = nil
	case !now.Before(r.next):
		_ = n.raft.Campaign() // cannot fail
		r.next = now.Add(r.retry + r.stagger)
		r.retry = min(2*r.retry, longestRetry)
	}
}

// screen lets a message steer the election, and reports whether Raft should see it.
func (n *node) screen(m message) bool {
	status, r, now := n.raft.BasicStatus(), n.rush, time.Now()
	standing := m.GetType() == pb.MsgPreVote && m.GetTerm() > status.GetTerm()
	if standing && m.GetFrom() == status.Lead {
		_ = n.raft.ForgetLeader() // it has restarted or stepped down
	}
	switch {
	case r == nil:
	case m.fromLeader():
		return m.sender() != r.dead || m.GetTerm() > status.GetTerm() || now.Sub(r.began) > lastWords
	case standing && n.outranks(m):
		if !now.Before(r.held) {
			r.next = now
		}
		return false
	case standing:
		r.hold()
	case m.GetType() == pb.MsgPreVoteResp && !m.GetReject():
		return !now.Before(r.held)
	case m.GetType() == pb.MsgVoteResp && m.GetReject() && m.GetTerm() == status.GetTerm():
		r.held, r.next = now, now.Add(splitRetry+r.stagger)
	}
	return true
}

// noteSent leaves time for a ballot in which this node stands or has voted.
func (n *node) noteSent(m *pb.Message) {
	if n.rush != nil && (m.GetType() == pb.MsgVote || m.GetType() == pb.MsgVoteResp && !m.GetReject()) {
		n.rush.hold()
	}
}

// outranks reports whether this node's log is ahead of a candidate's, or level
// with it while this node has the lower id.
func (n *node) outranks(candidate message) bool {
	index := n.store.lastIndex()
	term, _ := n.store.Term(index) // the last index always has one
	return cmp.Or(
		cmp.Compare(term, candidate.GetLogTerm()),
		cmp.Compare(index, candidate.GetIndex()),
		cmp.Compare(candidate.sender(), n.id),
	) > 0
}
