package replica

import (
	"sync"
	"sync/atomic"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	// Calls queue this many ticks for a busy key. Then their clients try again,
	// so that a stuck handler cannot use up a connection's calls.
	turnTicks      = 10
	maxIdleRunners = 1024
)

// actors runs the writes of a partition key one at a time, while a handler is among them.
type actors struct {
	mu     sync.Mutex
	byKey  map[string]*actor
	idle   chan *actor // to a goroutine that has run one before, and has the stack for it
	idlers atomic.Int32
}

type actor struct {
	key   string
	first *call
	queue []*call
}

func (as *actors) init() { as.byKey, as.idle = map[string]*actor{}, make(chan *actor) }

// queueForTurn hands a call to its key's actor, if there is one or it needs one.
func (s *Set) queueForTurn(c *call) bool {
	as := &s.actors
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byKey[view(c.rowKey)]
	if a == nil && c.Op != protocol.OpCall {
		return false
	}
	if c.own(); a != nil {
		c.queuedAt, a.queue = s.ticks.Load(), append(a.queue, c)
		return true
	}
	a = &actor{key: string(c.rowKey), first: c}
	as.byKey[a.key] = a
	select {
	case as.idle <- a:
	default:
		go s.runActors(a) // Close does not wait: a handler may ignore its context
	}
	return true
}

func (s *Set) runActors(a *actor) {
	as := &s.actors
	for {
		for c := a.first; c != nil; c = as.next(a) {
			s.takeTurn(a, c)
		}
		if as.idlers.Add(1) > maxIdleRunners {
			as.idlers.Add(-1)
			return
		}
		select {
		case <-s.ctx.Done():
			return
		case a = <-as.idle:
			as.idlers.Add(-1)
		}
	}
}

// next returns an actor's next call, or retires it.
func (as *actors) next(a *actor) *call {
	as.mu.Lock()
	defer as.mu.Unlock()
	if len(a.queue) == 0 {
		delete(as.byKey, a.key)
		return nil
	}
	c := a.queue[0]
	a.queue = a.queue[1:]
	return c
}

func (as *actors) turnAway(now int64) {
	as.mu.Lock()
	defer as.mu.Unlock()
	for _, a := range as.byKey {
		for ; len(a.queue) > 0 && now-a.queue[0].queuedAt >= turnTicks; a.queue = a.queue[1:] {
			a.queue[0].refuse(protocol.Busy, "a handler is still running for the key")
		}
	}
}
