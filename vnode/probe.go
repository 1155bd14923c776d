package vnode

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	slowProbeTimeout = 3 * probeTimeout
	// A time-out that fires this late shows that we were paused, not that the peer was.
	maxLateness = 100 * time.Millisecond
)

// examine is the steward's probe. Silence may be the fault of its own link, so
// it counts only beside the answers of a majority of the voters. If those are
// slow too, the silent get another and longer chance.
func (n *Node) examine(ctx context.Context, t *ring.Topology, ids []ring.NodeID) (map[ring.NodeID]hail, error) {
	answers, err := n.probe(ctx, ids, probeTimeout)
	if err != nil || len(answers) == len(ids) {
		return answers, err
	}
	began := time.Now()
	if !n.inTouch(ctx, t) {
		return nil, ledger.ErrNotLeader // or soon will not be
	}
	if time.Since(began) < probeTimeout {
		return answers, nil
	}
	return n.probe(ctx, ids, slowProbeTimeout)
}

// probe hails nodes, all at once, and returns the answers of those that give one.
func (n *Node) probe(ctx context.Context, ids []ring.NodeID, patience time.Duration) (map[ring.NodeID]hail, error) {
	var mu sync.Mutex
	var probes sync.WaitGroup
	answers := map[ring.NodeID]hail{}
	for _, id := range ids {
		probes.Go(func() {
			if h, ok := n.reach(ctx, id, patience); ok {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = h
			}
		})
	}
	probes.Wait()
	return answers, ctx.Err()
}

// inTouch waits for a majority of the voters to answer, and reports whether it did.
func (n *Node) inTouch(ctx context.Context, t *ring.Topology) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	voters := slices.DeleteFunc(slices.Clone(t.Members()), func(m ring.Member) bool { return !m.Voter })
	var probes sync.WaitGroup
	var answers atomic.Int32
	majority := func() bool { return 2*int(answers.Load()) > len(voters) }
	for _, m := range voters {
		probes.Go(func() {
			if _, ok := n.reach(ctx, m.ID, slowProbeTimeout); ok {
				if answers.Add(1); majority() {
					cancel()
				}
			}
		})
	}
	probes.Wait()
	return majority()
}

func (n *Node) reach(ctx context.Context, id ring.NodeID, patience time.Duration) (hail, bool) {
	const pausesForgiven = 2
	for range 1 + pausesForgiven {
		deadline := time.Now().Add(patience)
		attempt, cancel := context.WithDeadline(ctx, deadline)
		h, err := n.hail(attempt, id, n.hello())
		for err != nil && !gone(err) && wait.For(attempt, fetchPause) {
			h, err = n.hail(attempt, id, n.hello())
		}
		if cancel(); err == nil || time.Since(deadline) < maxLateness {
			return h, err == nil
		}
	}
	return hail{}, false
}
