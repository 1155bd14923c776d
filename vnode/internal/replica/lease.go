package replica

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
)

// A lease is one node's promise to another: "if I am promoted after the epoch
// that I tell you now, I will serve nothing until this lease has ended, or you
// have heard of my promotion". With one from every follower that it waits for,
// a primary knows that nobody has replaced it, and reads alone.
const (
	leaseLength = 250 * time.Millisecond
	leaseMargin = leaseLength / 10 // for clocks that run at different rates
)

// leased reports whether a primary may answer a read, and renews leases that
// are running out. The leases need hold only at some moment since the read
// arrived, which is set on first use. So on a link too slow for leases a read
// still succeeds, after a round trip or two.
func (s *Set) leased(p *primary, arrived *clock.Instant) bool {
	ok := true
	for i := range p.followers {
		f := &p.followers[i]
		if f.stream == s.disk || f.standing == copying {
			continue
		}
		if *arrived == (clock.Instant{}) {
			*arrived = s.Clock.Instant()
		}
		if ends := *f.stream.lease.Load(); !arrived.Add(leaseLength / 2).Before(ends) {
			f.stream.ask()
			ok = ok && arrived.Before(ends)
		}
	}
	return ok
}

// renewals are leases that have been asked for, and not yet waited for.
type renewals map[*stream]<-chan error

// renewLeases asks the peers that this node has no lease from, all at once.
func (s *Set) renewLeases(since *clock.Instant) renewals {
	if *since == (clock.Instant{}) {
		*since = s.Clock.Instant()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	asked := renewals{}
	for _, p := range s.peers {
		if st := p.stream; st.awaited.Load() && !since.Before(*st.lease.Load()) {
			asked[st] = st.mark()
		}
	}
	return asked
}

// await waits until a follower has answered, stalled or been dropped, and
// reports whether it was still to be waited for. Only leased tells the outcome.
func (rs renewals) await(ctx context.Context, st *stream) bool {
	reached, ok := rs[st]
	delete(rs, st)
	for ok && st.awaited.Load() && !st.stalled() {
		select {
		case <-ctx.Done():
			return true
		case <-reached: //nolint:errcheck // a failure shows as a missing lease
			return true
		case <-time.After(tick):
		}
	}
	return ok
}

// ask has a batch sent, if only for its lease.
func (st *stream) ask() {
	if !st.asking.Load() && !st.asking.Swap(true) {
		st.set.pump.streams.add(st)
		st.set.pump.want()
	}
}

// grants are the leases that this node has given.
type grants struct {
	clock *clock.Clock
	// No lease given under an earlier epoch than this is still in use.
	outlasted atomic.Uint64

	mu   sync.Mutex
	ends map[ring.NodeID]time.Duration // by the monotonic clock alone
}

func (g *grants) init(cfg Config) {
	g.clock, g.ends = cfg.Clock, map[ring.NodeID]time.Duration{}
	if cfg.Boot > 1 {
		g.give(0) // who holds one from before the restart is not known
	}
}

// give needs Set.mu held, so that the reply carries the epoch of the grant.
func (g *grants) give(to ring.NodeID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ends[to] = g.clock.Monotonic() + leaseLength + leaseMargin
}

func (g *grants) running() map[ring.NodeID]time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Monotonic()
	maps.DeleteFunc(g.ends, func(_ ring.NodeID, end time.Duration) bool { return end <= now })
	return maps.Clone(g.ends)
}

// outlastLeases lets the ranges that were promoted at an epoch go on, once
// every earlier lease has ended or its holder has applied that epoch. So a
// handover between live nodes takes one round trip.
func (s *Set) outlastLeases(epoch uint64) {
	running := s.grants.running()
	s.running.Go(func() {
		var waits sync.WaitGroup
		for holder, end := range running {
			waits.Go(func() { s.outlast(holder, end) })
		}
		if waits.Wait(); s.ctx.Err() != nil {
			return
		}
		for old := s.grants.outlasted.Load(); old < epoch; old = s.grants.outlasted.Load() {
			s.grants.outlasted.CompareAndSwap(old, epoch)
		}
		s.eachLed(s.takeOver)
	})
}

func (s *Set) outlast(holder ring.NodeID, end time.Duration) {
	if holder != 0 {
		ctx, cancel := context.WithTimeout(s.ctx, end-s.Clock.Monotonic())
		defer cancel()
		if _, _, err := s.exchange(ctx, resultsMethod, holder, nil); err == nil { // an empty packet carries only the epoch
			return
		}
	}
	for s.Clock.Monotonic() < end && wait.For(s.ctx, end-s.Clock.Monotonic()) { //nolint:revive // timers need not follow the node's clock
	}
}
