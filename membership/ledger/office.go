package ledger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/onehop-go/onehop/ring"
)

// office is what a leader keeps for one term.
type office struct {
	term    uint64
	tickets uint64                    // numbers the term's proposals and reads
	waiting map[uint64]waiter         // by ticket
	heard   map[ring.NodeID]time.Time // when each voter and learner last spoke
	tending
}

// waiter is a caller of Propose or Current.
type waiter struct {
	proposed bool
	reply    chan<- reply // has room for the one reply
}

type reply struct {
	topology *ring.Topology
	err      error
}

// Propose makes next the topology, if it was built on the current one and no
// other change comes first. It returns nil once this very proposal is applied
// here. An error that wraps ErrOutcomeUnknown leaves the matter open; after any
// other, such as ErrStale or a bare ErrNotLeader, it is never applied.
//
// A proposal may not change Member.Voter, nor remove a voter. Build it on what
// Topology or Current returned. One built on a topology that was never applied
// is stale, unless the same value is also one edit away from the current one.
func (l *Ledger) Propose(ctx context.Context, next *ring.Topology) error {
	if err := context.Cause(l.ctx); err != nil {
		return err
	}
	now := l.view.Load()
	if now.leader != l.id {
		return ErrNotLeader
	}
	delta, err := deltaBetween(now.topology, next)
	if err != nil {
		return err
	}
	replies := make(chan reply, 1)
	if err := l.submit(ctx, func(n *node) {
		if err := n.propose(now.topology, delta, replies); err != nil {
			replies <- reply{err: err}
		}
	}); err != nil {
		return err
	}
	select {
	case r := <-replies:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
	}
}

// deltaBetween encodes the step from base to next. It proves that the step
// rebuilds next, since next may stem from a draft that was never applied. As an
// epoch names one topology, comparing epochs is then enough at apply time.
func deltaBetween(base, next *ring.Topology) ([]byte, error) {
	if next == nil {
		return nil, errors.New("the proposed topology is nil")
	}
	if next.Cluster() != base.Cluster() || next.Epoch() != base.Epoch()+1 {
		return nil, ErrStale
	}
	delta := next.Since(base.Epoch())
	rebuilt, err := base.Apply(delta)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStale, err)
	}
	got, gotErr := rebuilt.Since(0).MarshalBinary()
	want, wantErr := next.Since(0).MarshalBinary()
	if err := errors.Join(gotErr, wantErr); err != nil {
		return nil, err
	}
	if !bytes.Equal(got, want) {
		return nil, ErrStale
	}
	if err := keepsVoters(base, next); err != nil {
		return nil, err
	}
	return delta.MarshalBinary()
}

func (n *node) propose(base *ring.Topology, delta []byte, replies chan<- reply) error {
	if n.office == nil {
		return ErrNotLeader
	}
	if base != n.store.applied.topology {
		return ErrStale
	}
	n.office.tickets++
	if n.raft.Propose(encodeProposal(n.office.tickets, delta)) != nil {
		return ErrNotLeader // it is handing over
	}
	n.office.waiting[n.office.tickets] = waiter{proposed: true, reply: replies}
	return nil
}

// Current returns a topology that holds every change made before the call, as
// a majority of the voters confirms. Only the leader can answer.
func (l *Ledger) Current(ctx context.Context) (*ring.Topology, error) {
	replies := make(chan reply, 1)
	if err := l.submit(ctx, func(n *node) {
		if n.office == nil {
			replies <- reply{err: ErrNotLeader}
			return
		}
		n.office.tickets++
		n.office.waiting[n.office.tickets] = waiter{reply: replies}
		n.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, n.office.tickets))
	}); err != nil {
		return nil, err
	}
	select {
	case r := <-replies:
		return r.topology, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Abdicate hands the leadership to another voter, and returns once that one
// leads. It does nothing on a node that does not lead or is the only voter, and
// gives up after an election time-out.
func (l *Ledger) Abdicate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxElectionTimeout)
	defer cancel()
	for begun := false; ; {
		changed := l.Changed()
		if leader := l.Leader(); begun && leader != 0 && leader != l.id {
			return nil
		}
		needed := make(chan bool, 1)
		if err := l.call(ctx, func(n *node) error {
			needed <- n.abdicate()
			return nil
		}); err != nil {
			return fmt.Errorf("no other voter took over the ledger: %w", err)
		}
		if begun = begun || <-needed; !begun {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(tickInterval):
		}
	}
}

// abdicate starts a hand-over, and reports whether one is called for.
func (n *node) abdicate() bool {
	voters := n.store.applied.voters()
	if n.raft.BasicStatus().RaftState != raft.StateLeader || len(voters) == 1 && voters[0] == n.id {
		return false
	}
	if n.office != nil {
		n.handOver(voters)
	}
	return true
}

func (n *node) takeOffice(term uint64) {
	n.log.Info("leading the ledger", "term", term, "epoch", n.store.applied.topology.Epoch())
	n.office = &office{
		term:    term,
		waiting: map[uint64]waiter{},
		heard:   map[ring.NodeID]time.Time{},
		tending: newTending(),
	}
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if pr.Match > 0 { // it has answered in this term
			n.office.heard[ring.NodeID(id)] = time.Now()
		}
	})
}

// resign leaves office, and tells those who wait why.
func (n *node) resign(cause error) {
	if n.office == nil {
		return
	}
	for _, w := range n.office.waiting {
		if w.proposed {
			w.reply <- reply{err: fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause)}
		} else {
			w.reply <- reply{err: cause}
		}
	}
	n.office = nil
}

// answer replies to the proposals that were applied and the reads that were confirmed.
func (o *office) answer(verdicts []verdict, reads []raft.ReadState, applied state) {
	for _, v := range verdicts {
		if v.term != o.term { // another leader's tickets are not ours
			continue
		}
		if v.configures {
			o.changing = false
		}
		o.reply(v.ticket, reply{err: v.refusal})
	}
	for _, read := range reads {
		o.reply(binary.BigEndian.Uint64(read.RequestCtx), reply{topology: applied.topology})
	}
	// Raft confirms a read when a peer replies, so it forgets those under way as the last peer goes.
	if applied.soleVoter() && applied.term == o.term {
		for ticket, w := range o.waiting {
			if !w.proposed {
				o.reply(ticket, reply{topology: applied.topology})
			}
		}
	}
}

func (o *office) reply(ticket uint64, r reply) {
	if w, ok := o.waiting[ticket]; ok {
		delete(o.waiting, ticket)
		w.reply <- r
	}
}
