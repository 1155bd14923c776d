package vnode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

const (
	restTimeout = 2 * time.Second
	// A request to leave answers this soon, done or not. Its caller asks again.
	leavePatience = time.Second
)

var errStopped = errors.New("the node has stopped")

// refusal is an error that asking again will not mend.
func refusal(why string) error { return &transport.Error{Code: protocol.ErrRefused.Code, Text: why} }

// during returns a context that also ends when the node stops.
func (n *Node) during(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(n.ctx, func() { cancel(errStopped) })
	return ctx, func() { stop(); cancel(nil) }
}

// Close stops the node for a restart. It first hands over its primary roles,
// if others can take them within two seconds. Its copies stay on its disk.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(n.ctx, restTimeout)
	defer cancel()
	for n.reporter.wishTo(steward.Rest); n.reporter.currentWish() == steward.Rest; {
		now := n.view.current.Load()
		if now.topo == nil || steward.Granted(now.topo, n.self, steward.Rest) {
			_ = n.ledger.Abdicate(ctx) // failing that, there is an election
			break
		}
		if !n.hasRelief(now.topo) || !wait.AtMost(ctx, fetchPause, now.replaced) {
			break
		}
	}
	if n.ctx.Err() != nil { // it is stopping by itself, and the cause must stand
		<-n.done
	}
	n.stop(nil, false)
	return n.err
}

// hasRelief reports whether enough others are up to carry on.
func (n *Node) hasRelief(t *ring.Topology) bool {
	others, suspects := 0, n.suspects(t)
	for _, m := range t.Members() {
		if m.ID != n.self.ID && !m.Down && !slices.Contains(suspects, m.ID) {
			others++
		}
	}
	return others >= steward.Floor(t)
}

// Leave hands all the node's data over to the others, empties its store and
// stops it. The last node cannot leave. If ctx ends first, the handover goes on.
func (n *Node) Leave(ctx context.Context) error {
	if n.topology() == nil {
		return n.Close()
	}
	wish := n.reporter.wishTo(steward.Leave)
	select {
	case <-ctx.Done():
		return fmt.Errorf("%q is still handing over its rows: %w", n.cfg.Name, ctx.Err())
	case <-wish.refused:
		return wish.why
	case <-n.done:
	}
	if _, member := n.topology().Member(n.self.ID); member {
		return errors.Join(errStopped, n.err)
	}
	return n.err
}

func (n *Node) handleQuit(ctx context.Context, _ struct{}) (struct{}, error) {
	if n.topology() == nil {
		return struct{}{}, protocol.ErrNotFounded
	}
	ctx, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	return struct{}{}, n.Leave(ctx)
}

// handleLeave has the named member leave, or be given up if it does not answer.
func (n *Node) handleLeave(ctx context.Context, name string) (none struct{}, err error) {
	t := n.topology()
	if t == nil {
		return none, protocol.ErrNotFounded
	}
	i := slices.IndexFunc(t.Members(), func(m ring.Member) bool { return m.Name == name })
	if i < 0 {
		return none, nil
	}
	m := t.Members()[i]
	if _, answers := n.reach(ctx, m.ID, probeTimeout); answers {
		_, err = quitMethod.Call(ctx, n.link(n.control, m.ID), none)
	} else {
		err = n.order(ctx, steward.Report{Evict: []ring.NodeID{m.ID}})
	}
	if err == nil || !errors.Is(err, protocol.ErrRefused) && !errors.Is(err, errNoSteward) {
		err = fmt.Errorf("the copies of %q are still being moved; `demo-node status` says what is missing", name)
	}
	return none, err
}
