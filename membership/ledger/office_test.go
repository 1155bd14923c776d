package ledger

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func TestOneOfManyRivalProposalsWins(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		l := c.node(1)
		base := l.Topology()
		results := make([]error, 10)
		var callers sync.WaitGroup
		for i := range results {
			next := edited(c.t, base, alter(2, func(m *ring.Member) { m.Boot = uint64(100 + i/2) })) // equal in pairs
			callers.Go(func() { results[i] = l.Propose(c.t.Context(), next) })
		}
		callers.Wait()
		now, err := l.Current(c.t.Context())
		must(c.t, err)
		m, _ := now.Member(2)
		winners := 0
		for i, err := range results {
			switch {
			case err == nil && m.Boot == uint64(100+i/2):
				winners++
			case !errors.Is(err, ErrStale):
				c.t.Errorf("proposal %d: %v, while boot is %d", i, err, m.Boot)
			}
		}
		if winners != 1 || now.Epoch() != base.Epoch()+1 {
			c.t.Errorf("%d winners took the epoch from %d to %d", winners, base.Epoch(), now.Epoch())
		}
	})
}

func TestRefusedProposals(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(4)
		old := c.node(1).Topology()
		neverApplied := edited(c.t, old, alter(2, reboot))
		now := c.change(alter(3, reboot))
		for name, tc := range map[string]struct {
			at   ring.NodeID
			next *ring.Topology
			want error
		}{
			"at a follower":       {2, edited(c.t, now, alter(2, reboot)), ErrNotLeader},
			"at a non-voter":      {4, edited(c.t, now, alter(2, reboot)), ErrNotLeader},
			"on an old base":      {1, neverApplied, ErrStale},
			"on a rival base":     {1, edited(c.t, neverApplied, alter(4, reboot)), ErrStale},
			"on a future base":    {1, edited(c.t, edited(c.t, now, alter(2, reboot)), alter(4, reboot)), ErrStale},
			"of another cluster":  {1, founding(c.t, testCluster+1), ErrStale},
			"of a new generation": {1, edited(c.t, now, (*ring.Draft).NextGeneration), ErrStale},
			"giving a vote":       {1, edited(c.t, now, alter(4, func(m *ring.Member) { m.Voter = true })), errVoterChange},
			"taking a vote":       {1, edited(c.t, now, alter(3, func(m *ring.Member) { m.Voter = false })), errVoterChange},
			"removing a voter":    {1, edited(c.t, now, func(d *ring.Draft) { d.RemoveMember(3) }), errVoterChange},
		} {
			if err := c.node(tc.at).Propose(c.t.Context(), tc.next); !errors.Is(err, tc.want) || errors.Is(err, ErrOutcomeUnknown) {
				c.t.Errorf("a proposal %s: got %v, want %v", name, err, tc.want)
			}
		}
		if c.node(1).Propose(c.t.Context(), nil) == nil {
			c.t.Error("a nil proposal was accepted")
		}
		if got := c.node(1).Topology().Epoch(); got != now.Epoch() {
			c.t.Errorf("refused proposals took the epoch from %d to %d", now.Epoch(), got)
		}
	})
}

func TestDeposedLeaderDoesNotClaimItsHeirsProposal(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(1, 2, 3) // both leaders number their proposals from one
		c.start(1, 2, 3)
		first := c.leader()
		old := c.node(first)
		time.Sleep(10 * time.Millisecond)
		c.isolate(first)
		result, lost := make(chan error, 1), edited(c.t, old.Topology(), alter(2, reboot))
		go func() { result <- old.Propose(context.Background(), lost) }()
		for _, id := range without(c.running(), ids{first}) {
			c.node(id).Suspect(first)
		}
		c.change(alter(3, reboot), first)
		c.heal()
		if err := <-result; !errors.Is(err, ErrOutcomeUnknown) {
			c.t.Errorf("got %v for a proposal that lost", err)
		}
	})
}

func TestCallsEndWithTheirContextOrTheLedger(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		l := c.node(1)
		next := edited(c.t, l.Topology(), alter(2, reboot))
		c.isolate(1)
		ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := l.Propose(ctx, next); !errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, context.DeadlineExceeded) {
			c.t.Errorf("Propose that timed out: %v", err)
		}
		if err := l.Propose(ctx, next); errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, context.DeadlineExceeded) {
			c.t.Errorf("Propose with an ended context: %v", err)
		}
		time.AfterFunc(10*time.Millisecond, func() { _ = l.Close() })
		if err := l.Propose(c.t.Context(), next); !errors.Is(err, ErrOutcomeUnknown) || !errors.Is(err, ErrClosed) {
			c.t.Errorf("Propose during Close: %v", err)
		}
		must(c.t, l.Close())
		_, readErr := l.Current(c.t.Context())
		for _, err := range []error{readErr, l.Propose(c.t.Context(), next), l.Abandon(1), l.Found(next), l.Receive(nil)} {
			if !errors.Is(err, ErrClosed) {
				c.t.Errorf("after Close: %v", err)
			}
		}
		if l.Leader() != 0 || l.Err() != nil {
			c.t.Errorf("after Close: leader %v, error %v", l.Leader(), l.Err())
		}
	})
}

func TestBlockedSendDelaysNobody(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		c.kill(1)
		h := &host{disk: c.host(1).disk, off: make(chan struct{})}
		var stuck sync.Mutex
		l, err := Open(Config{ID: 1, FS: h.disk, Dir: testDir, Send: func(ctx context.Context, to ring.NodeID, msgs [][]byte) error {
			if to != 3 {
				return c.send(h, 1, to, msgs)
			}
			if !stuck.TryLock() {
				c.t.Error("two calls of Send for one peer")
				return nil
			}
			defer stuck.Unlock()
			<-ctx.Done()
			return ctx.Err()
		}})
		must(c.t, err)
		h.Ledger = l
		c.locked(func() { c.hosts[1] = h })
		c.kill(3)
		c.await("node 1 as leader", time.Second, func() bool { return l.Leader() == 1 })
		began := time.Now()
		for range 2 * maxQueuedParcels {
			c.change(alter(2, reboot))
			_, err := l.Current(c.t.Context())
			must(c.t, err)
		}
		must(c.t, l.Close())
		if each := time.Since(began) / (2 * maxQueuedParcels); each > 10*time.Millisecond {
			c.t.Errorf("a proposal and a read took %v", each)
		}
	})
}

func TestReadsOutliveTheOtherVoters(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		l := c.node(1)
		c.change(alter(3, leaving))
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
				defer cancel()
				if _, err := l.Current(ctx); err != nil {
					c.t.Errorf("Current: %v", err)
				}
			})
			time.Sleep(linkDelay / 5)
		}
		callers.Wait()
		c.wantVoters(0, 1)
	})
}
