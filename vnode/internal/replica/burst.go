package replica

import (
	"sync"

	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// burst is the calls that a connection's reader has decoded, and has yet to run.
type burst struct {
	set    *Set
	reader transport.Responder
	writes bool // it holds the pump
	tasks  bool // and so do the tasks that it has left to the reader
	calls  []*call
	keys   [][]byte
}

var idleBursts = sync.Pool{New: func() any { return new(burst) }}

func newBurst() transport.Task { return idleBursts.Get().(*burst) }

func (b *burst) add(c *call) {
	if c.Op != protocol.OpGet && !b.writes {
		b.writes = true
		c.set.pump.hold()
	}
	if b.set, b.reader, b.calls = c.set, c.responder, append(b.calls, c); len(b.calls) == store.MaxWarm {
		b.start()
	}
}

// Run implements [transport.Task].
func (b *burst) Run() {
	b.start()
	if b.tasks {
		b.reader.Do(releasing{&b.set.pump})
	}
	if b.writes {
		b.set.pump.release()
	}
	*b = burst{calls: b.calls, keys: b.keys}
	idleBursts.Put(b)
}

// start runs the calls on the reader if it can: memory is quick enough, and a
// disk or a handler may not be.
func (b *burst) start() {
	s := b.set
	if len(b.calls) >= minWarm && s.mu.TryRLock() { // a new topology may be waiting for the disk
		arrived := s.Clock.Instant()
		for _, c := range b.calls {
			c.arrived = arrived
			if _, ok := s.locate(c); ok {
				b.keys = append(b.keys, c.rowKey)
			}
		}
		s.warm(b.keys, b.writes)
		s.mu.RUnlock()
	}
	for _, c := range b.calls {
		if s.disk == nil && c.Op < protocol.OpCall {
			s.execute(c)
			continue
		}
		if b.writes && !b.tasks {
			b.tasks = true
			b.reader.Do(holding{&s.pump})
		}
		c.own()
		b.reader.Do(c)
	}
	clear(b.calls)
	clear(b.keys)
	b.calls, b.keys = b.calls[:0], b.keys[:0]
}
