package chaos

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func TestSeedFixesThePlan(t *testing.T) {
	faults := (&Cluster{opts: Options{Simulated: true}}).faults()
	draw := func(seed uint64) []blow { return plan(rand.New(rand.NewPCG(seed, 0)), faults, time.Hour) }
	blows := draw(1)
	if !slices.Equal(blows, draw(1)) || slices.Equal(blows, draw(2)) {
		t.Error("the plan does not follow from the seed")
	}
	drawn, overlaps := map[*fault]bool{}, 0
	for i, b := range blows[1:] {
		drawn[b.fault] = true
		if b.after < blows[i].lasts {
			overlaps++
		}
	}
	if len(drawn) != len(faults) || overlaps < len(blows)/3 {
		t.Errorf("%d of %d kinds of fault were drawn, and %d of %d blows overlap", len(drawn), len(faults), overlaps, len(blows))
	}
}

func TestStormSparesWhatThePromisesNeed(t *testing.T) {
	replicas := func(inSync, learners []ring.NodeID) func(*ring.Draft) {
		return func(d *ring.Draft) { d.SetReplicas(5, inSync, learners) }
	}
	for name, tc := range map[string]struct {
		edit   func(*ring.Draft)
		victim string
		want   bool
	}{
		"one of three copies":     {func(*ring.Draft) {}, "a", true},
		"no member":               {func(*ring.Draft) {}, "z", false},
		"one of two copies":       {replicas([]ring.NodeID{1, 2}, nil), "b", false},
		"no holder of two copies": {replicas([]ring.NodeID{1, 2}, nil), "c", true},
		"learner beside two":      {replicas([]ring.NodeID{1, 2}, []ring.NodeID{4}), "d", true},
		"learner beside one":      {replicas([]ring.NodeID{1}, []ring.NodeID{4}), "d", false},
		"one of two voters": {func(d *ring.Draft) {
			m, _ := d.Member(3)
			m.Voter = false
			d.SetMember(m)
		}, "a", false},
	} {
		if got := canSpare(topology(t, tc.edit), tc.victim, nil); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
	topo := topology(t, func(*ring.Draft) {})
	if !countsOn(topo, map[ring.NodeID]bool{2: true}) || countsOn(topo, map[ring.NodeID]bool{4: true}) {
		t.Error("the cluster counts on b, and not on d")
	}
}
