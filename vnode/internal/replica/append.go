package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/vnode/internal/clock"
)

// Waking a goroutine often wakes a thread, which costs as much as ten writes.
// So a batch is sent by whoever finds its stream idle, applied by the backup's
// connection's reader, and counted by the primary's. Only a batch that has to
// wait, for a dial, an epoch or another try, goes to the stream's goroutine.

// flight is the batch that is on its way to a peer.
type flight struct {
	data  []byte
	lease clock.Instant // when the lease that its acknowledgement gives will end
	sent  packet
}

// board readies a batch for sending, and returns its data.
func (p *peer) board(items []item) []byte {
	f := &p.flight
	if f.data = f.data[:0]; cap(f.data) > 2*maxBatchBytes {
		f.data = nil
	}
	for _, it := range items {
		f.data = append(f.data, it.data...)
	}
	f.lease = p.set.Clock.Instant().Add(leaseLength) // from the asking: the grant cannot be earlier
	return f.data
}

// acknowledged takes in the reply to the batch, whose epoch this node has applied.
func (p *peer) acknowledged(reply packet) {
	if reply.Room < p.stream.room() {
		p.set.parked.wake()
	}
	p.stream.hear(reply.Room)
	p.stream.lease.Store(new(p.flight.lease))
}

// deliver sends a batch, and waits for its acknowledgement.
func (p *peer) deliver(ctx context.Context, items []item) error {
	_, reply, err := p.set.exchange(ctx, appendMethod, p.id, p.board(items))
	if err == nil {
		p.acknowledged(reply)
	}
	return err
}

// gather does not wait: a peer's batch has gathered while the last was in flight.
func (*peer) gather(*stream) {}

// launch sends a batch if that needs no waiting. Receive then gets the outcome.
func (p *peer) launch(items []item) bool {
	s := p.set
	conn := s.Node.Link(p.id, false).Ready()
	if conn == nil || !s.mu.TryRLock() {
		return false
	}
	p.flight.sent = s.packet(p.board(items))
	s.mu.RUnlock()
	return conn.TrySend(transport.Call{Kind: transport.Kind(appendMethod), Body: &p.flight.sent, Receiver: p})
}

// Receive implements [transport.Receiver].
func (p *peer) Receive(body *codec.Reader, err error) {
	var reply packet
	if err == nil {
		reply.decode(body)
		err = body.End()
	}
	if st := p.stream; err != nil || !p.set.level(reply) {
		st.stuck.Send()
	} else {
		p.acknowledged(reply)
		st.delivered(st.batch)
		st.land()
	}
}

// level is catchUp for those who cannot wait. It reports whether there was no need to.
func (s *Set) level(p packet) bool {
	if s.Clock.Advance(p.Time); !s.mu.TryRLock() {
		return false
	}
	defer s.mu.RUnlock()
	if s.topo == nil || s.topo.Epoch() < p.Epoch {
		return false
	}
	me, _ := s.topo.Member(s.Self)
	return me.Boot == s.Boot // Await holds a restarted node's appends until then
}

// appending is a batch at its backup.
type appending struct {
	set       *Set
	batch     packet
	responder transport.Responder
	owned     []byte // holds the batch's data, once it has left the reader
	reply     packet
	err       error
}

var idleAppends = sync.Pool{New: func() any { return new(appending) }}

func (s *Set) receiveAppend(body *codec.Reader, responder transport.Responder) error {
	a := idleAppends.Get().(*appending)
	*a = appending{set: s, responder: responder, owned: a.owned}
	a.batch.decode(body)
	if err := body.End(); err != nil {
		return err
	}
	ready := a.batch.Parts == 0 && s.level(a.batch)
	if ready && (s.disk == nil || len(a.batch.Data) == 0) {
		a.reply, a.err = s.handleAppend(a.batch)
		a.answer(nil)
		return nil
	}
	a.owned = append(a.owned[:0], a.batch.Data...)
	if a.batch.Data = a.owned; ready {
		responder.Do(a)
		return nil
	}
	responder.Go(func(ctx context.Context) {
		if a.err = errors.Join(s.parts.complete(&a.batch), s.catchUp(ctx, a.batch)); a.err != nil {
			a.answer(nil)
		} else {
			a.Run()
		}
	})
	return nil
}

// Run implements [transport.Task]. One sync serves this batch, other primaries', and this node's own writes.
func (a *appending) Run() {
	s := a.set
	if a.reply, a.err = s.handleAppend(a.batch); s.disk == nil || a.err != nil || len(a.batch.Data) == 0 {
		a.answer(nil)
		return
	}
	s.pump.hold()
	s.disk.send(item{reached: a.answer})
	s.pump.release()
}

func (a *appending) answer(err error) {
	if err = errors.Join(a.err, err); err != nil {
		a.responder.Fail(err)
	} else {
		a.responder.Reply(&a.reply)
	}
	if *a = (appending{owned: a.owned}); cap(a.owned) <= 2*maxBatchBytes {
		idleAppends.Put(a)
	}
}

// Encode implements [transport.Message], as msgpack's reflection would.
func (p *packet) Encode(w *codec.Writer) {
	w.Fields(packetFields)
	w.Uint(uint64(p.From))
	w.Uint(p.Epoch)
	w.Int(p.Time)
	w.Uint(uint64(p.Room))
	w.Uint(p.Parts)
	w.Bytes(p.Data)
}

const packetFields = 6

func (p *packet) decode(r *codec.Reader) {
	r.Fields(packetFields)
	*p = packet{From: ring.NodeID(r.Uint()), Epoch: r.Uint(), Time: r.Int(), Room: room(r.Uint()), Parts: r.Uint(), Data: r.Bytes()}
}
