package vnode

import (
	"context"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

// handleStatus asks the steward. Without one it describes this node's own topology.
func (n *Node) handleStatus(ctx context.Context, _ struct{}) (protocol.ClusterStatus, error) {
	return n.status(ctx, reportTimeout)
}

func (n *Node) status(ctx context.Context, patience time.Duration) (s protocol.ClusterStatus, err error) {
	if n.topology() == nil {
		return s, protocol.ErrNotFounded
	}
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = persist(asking, func(ctx context.Context) error {
		return n.toSteward(ctx, func(ctx context.Context, to ring.NodeID) (ring.NodeID, error) {
			if to == n.self.ID {
				s, err = n.survey(ctx, struct{}{})
			} else {
				s, err = surveyMethod.Call(ctx, n.link(n.control, to), struct{}{})
			}
			if err != nil {
				return 0, err
			}
			return to, nil
		})
	})
	if err != nil {
		return n.describe(ctx, n.topology(), err.Error())
	}
	return s, nil
}

// survey describes the topology that a majority of the voters confirms. Only the steward can.
func (n *Node) survey(ctx context.Context, _ struct{}) (protocol.ClusterStatus, error) {
	t, err := n.ledger.Current(ctx)
	if err != nil {
		return protocol.ClusterStatus{}, err
	}
	s, err := n.describe(ctx, t)
	s.Steward = n.cfg.Name
	return s, err
}

// describe asks every member, so that one which has just died is not shown as up.
func (n *Node) describe(ctx context.Context, t *ring.Topology, waiting ...string) (protocol.ClusterStatus, error) {
	answers, silent, err := n.census(ctx, t)
	if err != nil {
		return protocol.ClusterStatus{}, err
	}
	for _, m := range t.Members() {
		if h, ok := answers[m.ID]; ok && !m.Down && (h.Boot != m.Boot || h.Epoch != t.Epoch() || h.Wish != steward.Serve) {
			waiting = append(waiting, fmt.Sprintf("%s is not in step with epoch %d", m.Name, t.Epoch()))
		}
	}
	for _, p := range n.gossip.Peers() {
		if _, member := t.Member(p.ID); p.Alive && !member {
			waiting = append(waiting, fmt.Sprintf("%s at %s is no member yet", p.Name, p.Addr))
		}
	}
	n.office.mu.Lock()
	defer n.office.mu.Unlock()
	s := n.office.steward.Describe(t, silent, waiting, n.clock.Monotonic())
	s.Changes = n.monitor.chronicle.read()
	return s, nil
}

// census probes all of a topology's members.
func (n *Node) census(ctx context.Context, t *ring.Topology) (answers map[ring.NodeID]hail, silent map[ring.NodeID]bool, err error) {
	var ids []ring.NodeID
	for _, m := range t.Members() {
		ids = append(ids, m.ID)
	}
	answers, err = n.probe(ctx, ids, probeTimeout)
	silent = map[ring.NodeID]bool{}
	for _, id := range ids {
		if _, ok := answers[id]; !ok {
			silent[id] = true
		}
	}
	return answers, silent, err
}

func (n *Node) handleInspect(context.Context, struct{}) (protocol.Holdings, error) {
	h, err := n.replicas.Inspect()
	h.Name = n.cfg.Name
	return h, err
}
