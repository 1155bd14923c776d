package replica

import (
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/clock"
)

const maxPooledBytes = 64 << 10

// call is a client's request on its way through the node.
type call struct {
	protocol.Request
	set       *Set
	responder transport.Responder
	reply     protocol.Reply

	arrived  clock.Instant // some moment after it arrived; zero until needed
	parkedAt int64         // tick
	queuedAt int64         // tick
	obstacle string        // why it is parked
	owned    bool          // the request no longer points into the connection's buffer
	together *codec.Writer // takes the reply, if it is one of several reads in a frame
	counted  bool          // in its range's traffic
	turn     bool          // its key's actor is running it
	weight   int64         // of a write, in the node's limits
	held     int64         // the same, of a read
	timing   timing
	entries  upkeep
	results  [1]result
	buffers
}

type buffers struct {
	input, rowKey, value []byte
	work                 *Work // nil or zero, but for a handler
}

// handleRow takes a request on its connection's reader.
func (s *Set) handleRow(body *codec.Reader, responder transport.Responder) error {
	c, ok := s.calls.Get().(*call)
	if !ok {
		c = new(call)
	}
	c.set, c.responder = s, responder
	c.Decode(body)
	if err := body.End(); err != nil {
		return err
	}
	s.meter.begin(c)
	if err := c.Check(); err != nil {
		c.refuse(protocol.Invalid, err.Error())
		return nil
	}
	responder.Then(newBurst).(*burst).add(c)
	return nil
}

// Run implements [transport.Task].
func (c *call) Run() {
	s := c.set
	if c.Op != protocol.OpCall {
		s.execute(c)
		return
	}
	a := c.actor()
	if first, _ := s.enter(a, c); first {
		s.act(a, c)
	}
}

func (c *call) own() {
	switch {
	case c.owned:
	case c.Op == protocol.OpCall:
		c.Own(nil) // the handler may keep its key and argument
	default:
		c.input = c.Own(c.input)
	}
	c.owned = true
}

// finish implements [waiter].
func (c *call) finish(failure string, writable bool) {
	switch {
	case c.Op == protocol.OpGet && failure != "":
		c.refuse(protocol.Busy, failure)
	case failure != "":
		c.refuse(protocol.InDoubt, failure)
	case c.Op != protocol.OpGet && !writable:
		c.refuse(protocol.InDoubt, belowFloor)
	default:
		c.answer()
	}
}

func (c *call) refuse(status protocol.Status, why string) {
	c.value = append(c.value[:0], why...)
	c.reply.Status, c.reply.Value = status, c.value
	c.answer()
}

// answer sends the reply. The call must not be touched afterwards.
func (c *call) answer() {
	c.set.meter.end(c)
	if c.together != nil {
		c.reply.Encode(c.together)
		return
	}
	c.responder.Reply(&c.reply)
	s, kept := c.set, c.buffers
	if s.limits.release(c); c.held != 0 {
		s.parked.wake() // other reads may be waiting for the room
	}
	if c.entries.pinned != nil {
		s.unpin(c)
	}
	// Large buffers are kept only for as long as calls fill them.
	if cap(kept.input)+cap(kept.value) <= max(maxPooledBytes, 2*(len(c.Value)+len(c.reply.Value))) {
		if kept.rowKey = kept.rowKey[:0]; c.Op == protocol.OpCall && c.work != nil {
			*c.work = Work{}
		}
		*c = call{buffers: kept}
		s.calls.Put(c)
	}
}
