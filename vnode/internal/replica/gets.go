package replica

import (
	"bytes"
	"slices"
	"sync"

	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	maxGetsReply = 1 << 20 // bytes, after which the other keys are left to be asked for alone
	wouldWait    = "its row is not yet committed"
)

// gets is many reads in one frame. Each goes the way of any read, but never
// waits: one that would is answered Busy, and its client asks for it alone.
type gets struct {
	protocol.Gets
	call    call
	replies *codec.Writer
	rowKeys [store.MaxWarm][]byte
}

var idleGets = sync.Pool{New: func() any { return &gets{replies: codec.NewWriter()} }}

func (s *Set) handleGets(body *codec.Reader, responder transport.Responder) error {
	g := idleGets.Get().(*gets)
	g.call.set, g.call.responder = s, responder
	if s.disk != nil {
		body.Reset(bytes.Clone(body.Rest()))
	}
	g.Decode(body)
	if err := body.End(); err != nil {
		return err
	}
	if s.disk == nil {
		g.Run()
	} else {
		responder.Do(g)
	}
	return nil
}

// Run implements [transport.Task].
func (g *gets) Run() {
	c, s := &g.call, g.call.set
	g.replies.Fields(len(g.Keys))
	room := maxGetsReply
	if c.responder.Congested() {
		room = 0
	}
	c.Request, c.together, c.arrived = protocol.Request{Epoch: g.Epoch, Table: g.Table}, g.replies, s.Clock.Instant()
	for keys := range slices.Chunk(g.Keys, store.MaxWarm) {
		s.mu.RLock()
		for i, key := range keys {
			c.Key, c.rowKey = key, g.rowKeys[i][:0]
			s.locate(c)
			g.rowKeys[i] = c.rowKey
		}
		s.warm(g.rowKeys[:len(keys)], false)
		s.mu.RUnlock()
		for i, key := range keys {
			c.Key, c.rowKey, c.counted = key, g.rowKeys[i], false
			if s.meter.begin(c); len(g.replies.Buf) >= room || s.try(c) != "" {
				(&protocol.Reply{Status: protocol.Busy}).Encode(g.replies)
			}
		}
	}
	c.responder.Reply(g)
	if clear(g.Keys); cap(g.replies.Buf)+cap(c.value) <= 2*maxGetsReply {
		*c, g.replies.Buf = call{buffers: c.buffers}, g.replies.Buf[:0]
		idleGets.Put(g)
	}
}

// Encode implements [transport.Message], for the reply.
func (g *gets) Encode(w *codec.Writer) { w.Buf = append(w.Buf, g.replies.Buf...) }
