package vnode

import (
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// fanOut is how many nodes one tells of an epoch, and so how many fetch it from
// that one. Three steps reach 4,368.
const fanOut = 16

// broadcast tells the members, and those just removed, of an epoch and of the
// steward's reign. Gossip would spread the epoch too, but a failover should not
// wait for it.
func (n *Node) broadcast(old, t *ring.Topology, reign uint64) {
	members := t.Members()
	if old != nil {
		members = slices.Concat(members, old.Members())
	}
	var sound, rest []ring.NodeID
	listed := map[ring.NodeID]bool{n.self.ID: true}
	for _, m := range members {
		if listed[m.ID] {
			continue
		}
		listed[m.ID] = true
		if _, member := t.Member(m.ID); member && !m.Down && m.Phase == ring.Active {
			sound = append(sound, m.ID)
		} else {
			rest = append(rest, m.ID) // last, so that nobody waits for them to pass it on
		}
	}
	n.spread(append(sound, rest...), reign)
}

// spread deals the nodes into groups, and has the first in each that answers
// tell the others. Whoever is missed hears by gossip.
func (n *Node) spread(ids []ring.NodeID, reign uint64) {
	groups := make([][]ring.NodeID, min(fanOut, len(ids)))
	for i, id := range ids {
		groups[i%fanOut] = append(groups[i%fanOut], id)
	}
	for _, group := range groups {
		n.running.Go(func() {
			for i, id := range group {
				h := n.hello()
				h.Reign, h.Onward = reign, group[i+1:]
				if n.hailOnce(id, h) == nil || n.ctx.Err() != nil {
					return
				}
			}
		})
	}
}

// passOn does this node's part in a broadcast, once it has the epoch to serve.
func (n *Node) passOn(h hail) {
	n.reporter.noteReign(h.Reign)
	if len(h.Onward) > 0 {
		n.running.Go(func() {
			_ = n.await(n.ctx, h.Epoch, h.From) // without it, the reign is still news
			n.spread(h.Onward, h.Reign)
		})
	}
}
