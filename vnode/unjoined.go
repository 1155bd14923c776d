package vnode

import (
	"cmp"
	"context"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	joinPatience = 3 * time.Second // a node that can join has done so by then
	joinReminder = time.Minute
)

// explainUnjoined logs why the node is in no cluster, for as long as that is so.
// With a mistyped seed it would otherwise wait for ever in silence.
func (n *Node) explainUnjoined() {
	for pause := joinPatience; wait.For(n.ctx, pause) && n.topology() == nil; pause = joinReminder {
		ctx, cancel := context.WithTimeout(n.ctx, joinPatience)
		why := cmp.Or[error](n.gossip.Join(ctx), protocol.ErrNotFounded)
		if cancel(); n.ctx.Err() == nil && n.topology() == nil {
			n.log.Warn("waiting to join a cluster", "why", why)
		}
	}
}
