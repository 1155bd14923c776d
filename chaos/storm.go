package chaos

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// tenderWait is how long a blow waits for the moment that it aims at, or
	// for the cluster to be able to take it.
	tenderWait = 2 * time.Second
	tenderPoll = 50 * time.Millisecond
)

// storm is a plan being carried out.
type storm struct {
	*Cluster
	repairs []repair // by time
	latest  string
	lost    map[ring.NodeID]bool // the stores that it has destroyed
}

// repair ends a blow's fault.
type repair struct {
	at   time.Duration
	harm reach
	wire bool
	do   func()
}

// Storm harms the cluster for about d, with every kind of fault that it
// supports, in an order that the seed fixes. Faults overlap, and aim at the
// steward, the voters, and nodes in the middle of a move or a failover. If
// the default table is a range or dynamic one, it is split and merged meanwhile.
//
// A storm may make the cluster unavailable, but stays within its promises: it
// destroys a store only while enough other copies and voters are well. Faults
// may still be in force when it returns; [Load.Finish] and [Cluster.Mend] end them.
func (c *Cluster) Storm(d time.Duration) {
	rng := rand.New(rand.NewPCG(c.opts.Seed, stormStream+c.storms.Add(1)<<32))
	s := &storm{Cluster: c, lost: map[ring.NodeID]bool{}}
	end := c.Elapsed() + d
	if t := c.Topology(); t != nil && t.Tables()[0].SplitSize > 0 {
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		c.background.Go(func() { c.reshape(ctx, rand.New(rand.NewPCG(c.opts.Seed, reshapeStream))) })
	}
	var fallen int
	for _, b := range plan(rng, c.faults(), d) {
		if !s.pass(b.after) || c.Err() != nil || c.Elapsed() > end {
			break
		}
		if s.strike(b) {
			fallen++
		}
	}
	if s.pass(end-c.Elapsed()) && fallen == 0 {
		c.failf("%w: no fault fell in a storm of %v; give it longer", ErrTooLittleWork, d)
	}
}

// pass lets d go by, and makes the repairs that fall due. It reports whether to go on.
func (s *storm) pass(d time.Duration) bool {
	until := s.Elapsed() + d
	for len(s.repairs) > 0 && s.repairs[0].at <= until {
		next := s.repairs[0]
		if !wait.For(s.ctx, next.at-s.Elapsed()) {
			return false
		}
		s.repairs = s.repairs[1:]
		// The network heals as a whole, so only when the last of its faults ends.
		if !next.wire || !slices.ContainsFunc(s.repairs, func(r repair) bool { return r.wire }) {
			next.do()
		}
	}
	return wait.For(s.ctx, until-s.Elapsed())
}

// strike waits a little for the blow's moment, and reports whether it fell.
func (s *storm) strike(b blow) bool {
	rng := rand.New(rand.NewPCG(b.dice, 0))
	choice := rng.Uint64()
	for deadline := s.Elapsed() + tenderWait; ; {
		late := s.Elapsed() >= deadline
		t := s.Topology()
		victims := s.aimAt(t, b.aim)
		if len(victims) == 0 && (late || !s.expects(b.aim)) {
			victims = s.Running()
		}
		if len(victims) > 0 {
			victim := victims[choice%uint64(len(victims))]
			if s.allows(t, b.fault, victim) {
				s.hit(t, b, victim, rng)
				return true
			}
		}
		if late || !s.pass(tenderPoll) {
			return false
		}
	}
}

func (s *storm) hit(t *ring.Topology, b blow, victim string, rng *rand.Rand) {
	s.latest = victim
	harm := s.reachOf(b.fault)
	if harm == aStore {
		for _, m := range t.Members() {
			if m.Name == victim {
				s.lost[m.ID] = true
			}
		}
	}
	if undo := b.fault.strike(s.Cluster, victim, rng); undo != nil {
		s.repairs = append(s.repairs, repair{at: s.Elapsed() + b.lasts, harm: harm, wire: b.fault.wire, do: undo})
		slices.SortStableFunc(s.repairs, func(a, b repair) int { return cmp.Compare(a.at, b.at) })
	}
}

// expects reports whether a node of that kind is about to appear, because one
// is on its way in or out.
func (s *storm) expects(a aim) bool {
	if a != aLearner && a != aSource {
		return false
	}
	return len(s.names(func(n *node) bool { return n.leaving })) > 0 || len(s.Topology().Members()) < len(s.Running())
}

// aimAt lists the running nodes of a kind.
func (s *storm) aimAt(t *ring.Topology, a aim) []string {
	var names []string
	switch a {
	case theSteward:
		names = []string{s.glance().Steward}
	case theLatest:
		names = []string{s.latest}
	default:
		ids := tender(t, a)
		slices.Sort(ids)
		names = memberNames(t, slices.Compact(ids))
	}
	return slices.DeleteFunc(s.Running(), func(name string) bool { return !slices.Contains(names, name) })
}

func tender(t *ring.Topology, a aim) (ids []ring.NodeID) {
	for _, m := range t.Members() {
		if a == aVoter && m.Voter {
			ids = append(ids, m.ID)
		}
	}
	for _, r := range t.Ranges() {
		switch {
		case a == aLearner:
			ids = append(ids, r.Learners...)
		case a == aSource && len(r.Learners) > 0, a == anHeir && !slices.Equal(r.InSync[:1], r.Home[:min(1, len(r.Home))]):
			ids = append(ids, r.Primary())
		}
	}
	return ids
}
