package vnode

import (
	"context"
	"errors"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	// A relay follows MOVED itself, this many times. What it sends is an
	// ordinary request, which no node passes on, so nothing can go in circles.
	maxHops = 3
	// After this the client is told to try again, by when the owner may have changed.
	relayDialPatience = 100 * time.Millisecond
	relayPatience     = 2 * time.Second
)

// relay is a request that this node passes on for a client, under the client's own id.
type relay struct {
	n       *Node
	request protocol.Request
	caller  transport.Responder
	hops    int
}

func (n *Node) handleRelay(body *codec.Reader, caller transport.Responder) error {
	r := &relay{n: n, caller: caller}
	r.request.Decode(body)
	if err := body.End(); err != nil {
		return err
	}
	r.request.Own(nil)
	caller.Do(r)
	return nil
}

// Run implements [transport.Task]. It ends with the node's context.
func (r *relay) Run() {
	n, q := r.n, &r.request
	if err := n.await(n.ctx, q.Epoch, 0); err != nil {
		r.fail(protocol.Busy, err)
		return
	}
	t := n.topology()
	table, ok := t.TableByID(q.Table)
	if !ok {
		r.caller.Reply(&protocol.Reply{Status: protocol.NoTable, Epoch: t.Epoch()})
		return
	}
	q.Epoch = t.Epoch()
	conn, err := n.relayConn(t.Members()[t.Route(table, q.Key)].ID)
	if err == nil {
		_, err = conn.Send(n.ctx, transport.Call{Kind: protocol.KindRow, Body: q, Receiver: r, Patience: relayPatience, Slow: q.Op != protocol.OpGet})
	}
	if err != nil {
		r.fail(protocol.Busy, err)
	}
}

func (n *Node) relayConn(to ring.NodeID) (*transport.Conn, error) {
	link := n.link(n.relays, to)
	if conn := link.Ready(); conn != nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, relayDialPatience)
	defer cancel()
	return link.Conn(ctx)
}

// Receive implements [transport.Receiver].
func (r *relay) Receive(body *codec.Reader, err error) {
	var reply protocol.Reply
	if err == nil {
		reply.Decode(body)
		err = body.End()
	}
	switch r.hops++; {
	case err != nil:
		r.fail(protocol.InDoubt, err)
	case reply.Status != protocol.Moved && r.request.Op == protocol.OpGet && r.caller.Congested():
		r.fail(protocol.Busy, errors.New("the caller is not reading its replies"))
	case reply.Status != protocol.Moved:
		r.caller.Reply(&reply)
	case r.hops == maxHops:
		r.fail(protocol.Busy, errors.New("the key's range keeps moving"))
	default:
		r.request.Epoch = reply.Epoch
		go r.Run()
	}
}

func (r *relay) fail(status protocol.Status, why error) {
	r.caller.Reply(&protocol.Reply{Status: status, Epoch: r.n.topology().Epoch(), Value: []byte("passing it on: " + why.Error())})
}

func (n *Node) handleRelayScan(ctx context.Context, req protocol.ScanRequest) (protocol.ScanReply, error) {
	if err := n.await(ctx, req.Epoch, 0); err != nil {
		return protocol.ScanReply{}, err
	}
	t := n.topology()
	for _, span := range req.Spans {
		if i := t.Locate([]byte(span.Start)); i >= 0 {
			req.Epoch = t.Epoch()
			return protocol.Scan.Call(ctx, n.link(n.relays, t.Range(i).Primary()), req)
		}
	}
	return protocol.ScanReply{Rest: req.Spans}, nil
}
