package vnode

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

// A restarted node is not trusted to have what it acknowledged, as its folder
// may be a restored snapshot. steward/restart.go has the reasoning.

// progressRequest travels in a report, where a node that is too old for it
// passes it over. A request of a new kind would end that node's connection.
type progressRequest struct{ Restarted ring.NodeID }

type progressReply struct{ Copies []replica.Progress }

func (n *Node) handleProgress(ctx context.Context, from hail, req progressRequest) (verdict, error) {
	if err := n.await(ctx, from.Epoch, from.From); err != nil {
		return verdict{}, err
	}
	return verdict{Progress: &progressReply{n.replicas.Progress(req.Restarted)}}, nil
}

// gatherProgress asks a restarted node's fellows how far their copies have come,
// all at once. Those that do not say are holding it up.
func (n *Node) gatherProgress(ctx context.Context, t *ring.Topology, r *steward.Report) {
	fellows := r.Fellows(t)
	if len(fellows) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req := report{Hail: n.hello(), Progress: &progressRequest{r.From.ID}}
	req.Hail.Epoch = t.Epoch()
	var mu sync.Mutex
	var calls sync.WaitGroup
	r.Progress = map[ring.NodeID]steward.Progress{}
	for _, id := range fellows {
		calls.Go(func() {
			v, err := n.send(ctx, id, req)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				r.Stalled = append(r.Stalled, id)
			} else {
				r.Progress[id] = v.Progress.bySpan()
			}
		})
	}
	calls.Wait()
}

func (r *progressReply) bySpan() steward.Progress {
	if r == nil {
		return nil
	}
	progress := steward.Progress{}
	for _, c := range r.Copies {
		progress[c.Span] = c.Latest
	}
	return progress
}

// awaitRecord returns once the topology shows this start. Until then the node
// takes no entries, which would hide a gap in its copies.
func (n *Node) awaitRecord(ctx context.Context) error {
	for {
		now := n.view.current.Load()
		if m, known := now.topo.Member(n.self.ID); !known || m.Boot == n.self.Boot {
			return nil
		}
		if !wait.AtMost(ctx, fetchTimeout, now.replaced) || n.view.current.Load() == now {
			return fmt.Errorf("the cluster has yet to record the start of node %s", n.cfg.Name)
		}
	}
}

// vetFolder has a returning node learn the current topology before it tells
// the steward of its start, so that checkFolder sees any start that the folder lacks.
func (n *Node) vetFolder() {
	for n.unannounced.Load() {
		v, err := n.tell(n.ctx, steward.Report{Wish: steward.Rest}) // from nobody, so it changes nothing
		if err == nil {
			n.rejoined.Store(!v.Reuniting)
		}
		if err == nil && n.await(n.ctx, v.Hail.Epoch, v.Leader) == nil || !wait.AtMost(n.ctx, reportInterval/5, n.reporter.news) {
			return
		}
	}
}

// checkFolder refuses a topology that shows a start which this node has yet to
// announce. The node would pass for the earlier process that had that number.
func (n *Node) checkFolder(t *ring.Topology) error {
	if m, _ := t.Member(n.self.ID); m.Boot >= n.self.Boot && n.unannounced.Load() {
		return errors.New(steward.OlderFolder(m))
	}
	return nil
}

func (n *Node) newSteward() *steward.Steward {
	s := steward.New(n.self.ID)
	if n.self.Boot > 1 && !n.rejoined.Load() {
		s.Restarted(n.began)
	}
	return s
}

func (n *Node) reuniting(t *ring.Topology) bool {
	n.office.mu.Lock()
	defer n.office.mu.Unlock()
	return n.office.steward.Reuniting(t, n.clock.Monotonic())
}
