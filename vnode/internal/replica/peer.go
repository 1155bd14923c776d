package replica

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

// The requests between replicas. Each is acted on only once its epoch is applied.
const (
	appendMethod  = transport.Method[packet, packet](protocol.FirstPeerKind + 16)
	fenceMethod   = transport.Method[packet, packet](protocol.FirstPeerKind + 17)
	listMethod    = transport.Method[listRequest, []listing](protocol.FirstPeerKind + 18)
	resultsMethod = transport.Method[packet, packet](protocol.FirstPeerKind + 19)
	partMethod    = transport.Method[part, struct{}](protocol.FirstPeerKind + 20)
)

// packet is the sender's state, and any number of entries, marks or results.
type packet struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag
	From     ring.NodeID
	Epoch    uint64
	Time     int64
	Room     room
	Parts    uint64 // the checksum of the parts that go before Data, if any
	Data     []byte
}

// Register has a server pass this package's requests to the Set.
func (s *Set) Register(server *transport.Server) {
	server.Handle(protocol.KindRow, s.handleRow)
	server.Handle(protocol.KindGets, s.handleGets)
	protocol.Scan.Handle(server, s.handleScan)
	server.Handle(transport.Kind(appendMethod), s.receiveAppend)
	fenceMethod.Handle(server, s.caughtUp(s.handleFence))
	resultsMethod.Handle(server, s.caughtUp(s.handleResults))
	partMethod.Handle(server, s.handlePart)
	listMethod.Handle(server, s.handleList)
}

// packet needs s.mu held.
func (s *Set) packet(data []byte) packet {
	return packet{From: s.Self, Epoch: s.topo.Epoch(), Time: s.Clock.Now(), Room: s.room(), Data: data}
}

// catchUp brings this node level with a packet's sender.
func (s *Set) catchUp(ctx context.Context, p packet) error {
	s.Clock.Advance(p.Time)
	return s.Node.Await(ctx, p.Epoch, p.From)
}

func (s *Set) caughtUp(handle func(packet) (packet, error)) func(context.Context, packet) (packet, error) {
	return func(ctx context.Context, p packet) (packet, error) {
		if err := errors.Join(s.parts.complete(&p), s.catchUp(ctx, p)); err != nil {
			return packet{}, err
		}
		return handle(p)
	}
}

// exchange sends a packet, and returns once this node has applied the reply's
// epoch. So if the peer knows that we are deposed, we know it too before we
// count its acknowledgement, its lease or its marks.
func (s *Set) exchange(ctx context.Context, m transport.Method[packet, packet], to ring.NodeID, data []byte) (sent, reply packet, err error) {
	s.mu.RLock()
	sent = s.packet(data)
	s.mu.RUnlock()
	link := s.Node.Link(to, m != appendMethod)
	if err = sendParts(ctx, link, &sent); err != nil {
		return sent, reply, err
	}
	if reply, err = m.Call(ctx, link, sent); err == nil {
		err = s.catchUp(ctx, reply)
	}
	return sent, reply, err
}

// peer is a node that holds copies of ranges for which this one is primary.
type peer struct {
	set      *Set
	id       ring.NodeID
	flight   flight
	stream   *stream
	fencing  wait.Signal
	teaching wait.Signal
	cancel   context.CancelFunc
	leisure  atomic.Pointer[context.CancelFunc] // ends its latest lesson that could wait
}

// hurry makes way for a lesson in ranges that are refusing writes.
func (p *peer) hurry() {
	if cancel := p.leisure.Load(); cancel != nil {
		(*cancel)()
	}
}

// peer needs s.mu held for writing.
func (s *Set) peer(id ring.NodeID) *peer {
	if p := s.peers[id]; p != nil {
		return p
	}
	ctx, cancel := context.WithCancel(s.ctx)
	p := &peer{set: s, id: id, fencing: wait.NewSignal(), teaching: wait.NewSignal(), cancel: cancel}
	p.stream = s.newStream(ctx, id, p)
	s.running.Go(func() { s.fenceLoop(ctx, p) })
	s.running.Go(func() { s.teachLoop(ctx, p) })
	s.peers[id] = p
	return p
}

// wakePeers needs s.mu held for writing.
func (s *Set) wakePeers() {
	for id, p := range s.peers {
		if _, ok := s.topo.Member(id); !ok {
			p.cancel()
			delete(s.peers, id)
		}
		p.stream.hurry()
		p.fencing.Send()
		p.teaching.Send()
	}
}
