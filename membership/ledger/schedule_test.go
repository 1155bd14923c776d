package ledger

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

var schedules = flag.Uint64("schedules", 6, "how many random schedules to run")

// Faults and changes of membership come at random. Throughout, an epoch names
// one topology, callers are told the truth and reads are current; and once the
// faults end, the voters settle.
func TestRandomSchedules(t *testing.T) {
	for seed := range *schedules {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				s := &schedule{cluster: c, dice: rand.New(rand.NewPCG(seed, 7)), size: 2 + int(seed%6)}
				c.form(s.size)
				for range 250 {
					s.step()
				}
				s.settle()
				s.callers.Wait()
			})
		})
	}
}

type schedule struct {
	*cluster
	dice    *rand.Rand
	size    int
	callers sync.WaitGroup
	marks   uint64        // each proposal carries its own, in node 1's Boot
	acked   atomic.Uint64 // an epoch that a caller has seen applied
	refused sync.Map      // marks that must never appear
}

func (s *schedule) step() {
	id := ring.NodeID(1 + s.dice.IntN(s.size))
	switch l, roll := s.node(id), s.dice.IntN(100); {
	case l == nil:
		s.start(id)
	case roll < 8:
		s.kill(id)
		for _, other := range s.running() {
			s.node(other).Suspect(id)
		}
	case roll < 10:
		s.kill(s.running()...)
	case roll < 15:
		s.isolate(id, ring.NodeID(1+s.dice.IntN(s.size)))
	case roll < 18:
		s.locked(func() { s.cut[[2]ring.NodeID{id, ring.NodeID(1 + s.dice.IntN(s.size))}] = true })
	case roll < 21:
		s.locked(func() { s.loss = 0.2 })
	case roll < 36:
		s.heal()
	case roll < 40:
		l.Suspect(l.Leader())
	case roll < 44:
		s.callers.Go(func() { _ = l.Abdicate(context.Background()) }) // it may fail in a fault
	default:
		zone := fmt.Sprint("z", s.dice.IntN(3))
		change := []func(*ring.Member){healthy, healthy, healthy, leaving, down, func(m *ring.Member) { m.Zone = zone }}[s.dice.IntN(6)]
		for _, leader := range s.leaders(s.running()) {
			s.propose(s.node(leader), alter(id, change))
			s.read(s.node(leader))
		}
	}
	// Short pauses put the next fault in the middle of a change.
	longest := []time.Duration{5 * time.Millisecond, 40 * time.Millisecond, 2 * time.Second}[s.dice.IntN(3)]
	time.Sleep(time.Duration(s.dice.Int64N(int64(longest))))
}

func (s *schedule) propose(l *Ledger, edit func(*ring.Draft)) {
	s.marks++
	mark := s.marks
	next := edited(s.t, l.Topology(), func(d *ring.Draft) {
		edit(d)
		alter(1, func(m *ring.Member) { m.Boot = mark })(d)
	})
	s.callers.Go(func() {
		if err := s.promptly(func(ctx context.Context) error { return l.Propose(ctx, next) }); err == nil {
			s.record(next)
			s.locked(func() { s.acked.Store(max(s.acked.Load(), next.Epoch())) })
		} else if !errors.Is(err, ErrOutcomeUnknown) {
			s.refused.Store(mark, err)
		}
	})
}

func (s *schedule) read(l *Ledger) {
	acked := s.acked.Load()
	s.callers.Go(func() {
		_ = s.promptly(func(ctx context.Context) error { // it may fail in a fault
			t, err := l.Current(ctx)
			if err == nil && t.Epoch() < acked {
				s.t.Errorf("Current gave epoch %d after %d was applied", t.Epoch(), acked)
			}
			return err
		})
	})
}

func (s *schedule) promptly(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), shunLength)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		s.t.Errorf("a caller got no answer: %v", err)
	}
	return err
}

func (s *schedule) settle() {
	s.heal()
	for id := range ring.NodeID(s.size) {
		if s.node(id+1) == nil {
			s.start(id + 1)
		}
	}
	acked := s.acked.Load()
	last := s.change(func(d *ring.Draft) {
		for _, m := range d.Members() {
			alter(m.ID, healthy)(d)
		}
	})
	if last.Epoch() <= acked {
		s.t.Errorf("epoch %d came after %d", last.Epoch(), acked)
	}
	time.Sleep(shunLength + 2*time.Second)
	final := peek(s.cluster, s.leader(), func(n *node) state { return n.store.applied })
	voters := markedVoters(final.topology)
	if !VotersComplete(final.topology) || !slices.Equal(voters, final.voters()) || final.joint() || len(final.learners()) > 0 {
		s.t.Errorf("the voters settled as %v in %v", voters, final.conf)
	}
	s.wantEpoch(0, final.topology.Epoch(), voters...)
	s.locked(s.checkHistory)
}

func (s *schedule) checkHistory() {
	for epoch, data := range s.history {
		var whole ring.Delta
		must(s.t, whole.UnmarshalBinary(data))
		t, err := (*ring.Topology)(nil).Apply(whole)
		must(s.t, err)
		m, _ := t.Member(1)
		if err, ok := s.refused.Load(m.Boot); ok {
			s.t.Errorf("epoch %d holds a proposal that was refused with: %v", epoch, err)
		}
		if voters := markedVoters(t); len(voters)%2 == 0 {
			s.t.Errorf("epoch %d has voters %v", epoch, voters)
		}
	}
}
