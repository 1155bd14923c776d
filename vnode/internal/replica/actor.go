package replica

import (
	"strings"
	"sync"

	"github.com/onehop-go/onehop/transport/protocol"
)

// Calls queue this many ticks for a busy key. Then their clients try again, so
// that a stuck handler cannot use up a connection's calls.
const turnTicks = 10

// actors runs the writes of a partition key one at a time, while a handler is among them.
type actors struct {
	mu    sync.Mutex
	byKey map[actorKey]*actor
}

type actorKey struct {
	table uint32
	key   string
}

type actor struct {
	key   actorKey
	queue []*call
}

// enter puts a call behind its key's actor, if there is one. If the call needs
// one and there is none, it returns a new one, for the caller to run.
func (s *Set) enter(c *call) (fresh *actor, taken bool) {
	as := &s.actors
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byKey[actorKey{c.Table, c.Key}]
	if a == nil && c.Op != protocol.OpCall {
		return nil, false
	}
	if c.own(); a != nil {
		c.queuedAt, a.queue = s.ticks.Load(), append(a.queue, c)
		return nil, true
	}
	a = &actor{key: actorKey{c.Table, strings.Clone(c.Key)}}
	as.byKey[a.key] = a
	return a, true
}

// act runs an actor's calls, from c until there are no more. Close does not
// wait for it: a handler may ignore its context.
func (s *Set) act(a *actor, c *call) {
	for ; c != nil; c = s.actors.next(a) {
		s.takeTurn(a, c)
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
