package steward_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

func TestClaimCountsOnlyFromThePrimaryAtItsRevision(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil    func(*steward.Report)
		recorded bool
	}{
		"sound":             {func(*steward.Report) {}, true},
		"an older revision": {func(r *steward.Report) { r.Claims[0].Revision-- }, false},
		"from a backup":     {func(r *steward.Report) { r.From = newMember(2) }, false},
		"of no learner":     {func(r *steward.Report) { r.Claims[0].Learner = 2 }, false},
		"of no range":       {func(r *steward.Report) { r.Claims[0].Start = "\xff" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, 3)
			c.step(steward.Report{From: newMember(3)})
			r := steward.Report{From: c.member(1), Claims: []replica.Claim{c.claims(1, func(ring.NodeID) bool { return true })[0]}}
			tc.spoil(&r)
			c.step(r)
			if n := c.count(func(r ring.Range) bool { return slices.Contains(r.InSync, 3) }); (n == 1) != tc.recorded {
				t.Errorf("the learner is in sync in %d ranges", n)
			}
		})
	}
}

func TestRestartedPrimaryGetsNewTerms(t *testing.T) {
	c := newCluster(t, 3, 3)
	epoch, m := c.Epoch(), c.member(2)
	m.Boot++
	c.step(c.restartOf(m))
	if n := c.count(func(r ring.Range) bool { return (r.Term > epoch) != (r.Primary() == 2) }); n > 0 {
		t.Errorf("%d ranges have the wrong term", n)
	}
	m.Boot--
	if refusal := c.step(steward.Report{From: m}); !strings.Contains(refusal, "older") {
		t.Errorf("a restored folder got %q", refusal)
	}
}

func TestCopiesAreRebuiltOnlyAfterTheGracePeriod(t *testing.T) {
	c := newCluster(t, 4, 3)
	c.kill(4)
	c.wait(grace)
	if n := c.count(func(r ring.Range) bool { return r.Holds(4) || len(r.Learners) > 0 }); n > 0 {
		t.Fatalf("%d ranges wait for the dead node, or are being rebuilt", n)
	}
	c.wait(time.Second)
	c.catchUp()
	c.wantSettled()
}

func TestRangeBelowTheFloorIsRepairedAheadOfGraceAndBrake(t *testing.T) {
	c := newCluster(t, 5, 3)
	c.kill(4, 5)
	short := func(r ring.Range) bool { return len(r.InSync) < 2 }
	if c.count(short) == 0 || !steward.Braked(c.Members()) {
		t.Fatal("the deaths are meant to stop some writes, and to engage the brake")
	}
	if n := c.count(func(r ring.Range) bool { return short(r) != (len(r.Learners) > 0) }); n > 0 {
		t.Fatalf("%d ranges have learners but no need, or need but no learners", n)
	}
	c.catchUp()
	c.wait(2 * grace)
	if n := c.count(func(r ring.Range) bool { return short(r) || len(r.Learners) > 0 }); n > 0 || len(c.down()) != 2 {
		t.Errorf("under the brake, %d ranges are short or being rebuilt, and %v are down", n, c.down())
	}
}

// successor is a new store under a member's name.
func successor(of ring.NodeID) ring.Member {
	m := newMember(of)
	m.ID += 100
	return m
}

func TestNameIsRefusedWhileItsHolderAnswers(t *testing.T) {
	c := newCluster(t, 3, 3)
	r, epoch := steward.Report{From: successor(3)}, c.Epoch()
	if !slices.Contains(r.Doubts(c.Topology), 3) {
		t.Error("the holder would not be probed")
	}
	if refusal := c.step(r); !strings.Contains(refusal, "is taken") || c.Epoch() != epoch {
		t.Errorf("got %q, and epoch %d after %d", refusal, c.Epoch(), epoch)
	}
}

func TestNewStoreInheritsItsPredecessorsPlaceAsALearner(t *testing.T) {
	c := newCluster(t, 4, 3)
	before, heir := c.Topology, successor(3)
	c.step(steward.Report{From: heir, Silent: c.silent(3)})
	if c.Len() != before.Len() {
		t.Fatalf("%d ranges became %d", before.Len(), c.Len())
	}
	for i, r := range c.Ranges() {
		place := slices.Index(before.Range(i).Home, 3)
		if slices.Index(r.Home, heir.ID) != place || slices.Contains(r.Learners, heir.ID) != (place >= 0) {
			t.Fatalf("%+v became %+v", before.Range(i), r)
		}
	}
	c.catchUp()
	c.wantSettled()
}

func TestFloorDoesNotDipWhileAStoreIsReplaced(t *testing.T) {
	c := newCluster(t, 3, 3)
	if c.step(steward.Report{From: successor(3), Silent: c.silent(3)}); c.Floor(0) != 2 {
		t.Errorf("writes need %d copies", c.Floor(0))
	}
}

func TestLastCopyIsAwaitedUntilAnOperatorGivesItUp(t *testing.T) {
	c := newCluster(t, 2, 1)
	onlyThere := func(r ring.Range) bool { return slices.Equal(r.InSync, ids{2}) }
	want := c.count(onlyThere)
	c.kill(2)
	c.wait(2 * grace)
	refusal := c.step(steward.Report{From: c.member(1), Evict: ids{2}, Silent: c.silent(2)})
	if !strings.Contains(refusal, "last copy") || c.member(2).Phase != ring.Active {
		t.Errorf("got %q, and the member is %v", refusal, c.member(2).Phase)
	}
	c.step(steward.Report{From: successor(2), Silent: c.silent(2)})
	c.catchUp()
	if got := c.count(onlyThere); got != want {
		t.Fatalf("%d of %d ranges wait for their last copy", got, want)
	}
	c.step(steward.Report{From: c.member(1), Abandon: ids{2}, Silent: c.silent(2)})
	c.catchUp()
	c.wantSettled()
}

func TestLastNodeCannotLeave(t *testing.T) {
	c := newCluster(t, 1, 3)
	if refusal := c.step(steward.Report{From: c.member(1), Wish: steward.Leave}); !strings.Contains(refusal, "last node") {
		t.Errorf("got %q", refusal)
	}
	c.wantSettled()
}

func TestLeavingVoterStaysUntilItsVoteHasMoved(t *testing.T) {
	c := newCluster(t, 2, 3)
	c.step(steward.Report{From: c.member(1), Wish: steward.Leave})
	c.catchUp()
	old, heir, d := c.member(1), c.member(2), c.Edit()
	old.Voter, heir.Voter = false, true
	d.SetMember(old)
	d.SetMember(heir)
	var err error
	if c.Topology, err = d.Done(); err != nil {
		t.Fatal(err)
	}
	c.step()
	c.wantSettled()
}

// accuse repeats accusations, by accuser, until somebody is put down or d has passed.
func (c *cluster) accuse(stalled map[ring.NodeID]ids, d time.Duration) {
	c.Helper()
	for end, down := c.now+d, len(c.down()); c.now < end && len(c.down()) == down; c.now += 100 * time.Millisecond {
		var reports []steward.Report
		for by, of := range stalled {
			reports = append(reports, steward.Report{From: c.member(by), Stalled: of})
		}
		c.step(reports...)
	}
}

func TestOnlyTheMostAccusedNodeIsPutDown(t *testing.T) {
	for name, tc := range map[string]struct {
		stalled map[ring.NodeID]ids
		lasting time.Duration
		want    ids
	}{
		"by one":             {map[ring.NodeID]ids{2: {3}}, time.Second, ids{3}},
		"by most":            {map[ring.NodeID]ids{1: {4}, 2: {4}, 3: {4, 2}}, time.Second, ids{4}},
		"it accuses all":     {map[ring.NodeID]ids{3: {1, 2, 4}}, time.Second, ids{3}},
		"it and the steward": {map[ring.NodeID]ids{1: {2}, 2: {1}}, time.Second, ids{2}},
		"only for a moment":  {map[ring.NodeID]ids{2: {3}}, 200 * time.Millisecond, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 4, 3)
			c.accuse(tc.stalled, tc.lasting)
			if c.wait(time.Second); !slices.Equal(c.down(), tc.want) {
				t.Errorf("%v are down, want %v", c.down(), tc.want)
			}
		})
	}
}

func TestAccusationsNeverPutDownAMajority(t *testing.T) {
	c := newCluster(t, 3, 3)
	c.kill(3)
	if c.accuse(map[ring.NodeID]ids{1: {2}}, 5*time.Second); !slices.Equal(c.down(), ids{3}) {
		t.Errorf("%v are down", c.down())
	}
}

func TestWritesDoNotWaitOnlyForALearnerThatHeldUpReplication(t *testing.T) {
	for name, tc := range map[string]struct {
		before func(*cluster)
		spare  bool
	}{
		"it held up a peer": {func(c *cluster) { c.accuse(map[ring.NodeID]ids{2: {3}}, time.Second) }, true},
		"it was silent":     {func(c *cluster) { c.kill(3) }, false},
		"it has since caught up": {func(c *cluster) {
			c.accuse(map[ring.NodeID]ids{2: {3}}, time.Second)
			c.bringBack(3)
			c.catchUp()
			c.kill(3)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 5, 3)
			tc.before(c)
			c.bringBack(3)
			c.kill(4)
			short := func(r ring.Range) bool { return len(r.InSync) < 2 }
			if n := c.count(func(r ring.Range) bool { return short(r) && len(r.Learners) > 1 == tc.spare }); n == 0 || n != c.count(short) {
				t.Errorf("%d of %d ranges below the floor have the right number of learners", n, c.count(short))
			}
			c.catchUp()
			c.bringBack(4)
			c.catchUp()
			c.wantSettled()
		})
	}
}

func TestStallsOnManyNodesSetOffNoWaveOfCopies(t *testing.T) {
	c := newCluster(t, 8, 3)
	for id := ring.NodeID(2); id <= 6; id++ {
		c.accuse(map[ring.NodeID]ids{1: {id}}, time.Second)
		c.bringBack(id)
	}
	c.kill(7)
	for _, r := range c.Ranges() {
		if spares := slices.DeleteFunc(slices.Clone(r.Learners), func(id ring.NodeID) bool { return slices.Contains(r.Home, id) }); len(spares) > 2 {
			t.Fatalf("%+v is copied to many nodes at once", r)
		}
	}
}

func TestFlappingNodeStaysOutLongerEachTime(t *testing.T) {
	c := newCluster(t, 3, 3)
	flap := func() time.Duration {
		c.kill(3)
		start := c.now
		for c.step(steward.Report{From: c.member(3)}); c.member(3).Down && c.now-start < grace; c.step(steward.Report{From: c.member(3)}) {
			c.now += 100 * time.Millisecond
		}
		return c.now - start
	}
	first, second, third := flap(), flap(), flap()
	c.wait(2 * time.Minute)
	if pardoned := flap(); first == 0 || second != 2*first || third != 2*second || pardoned != first {
		t.Errorf("it stayed out for %v, %v and %v, and after a good spell for %v", first, second, third, pardoned)
	}
}

func TestProbeOfAnEarlierStartPutsNobodyDown(t *testing.T) {
	c := newCluster(t, 3, 3)
	late, m := steward.Report{From: c.member(1), Suspects: ids{3}, Silent: c.silent(3)}, c.member(3)
	m.Boot++
	c.step(c.restartOf(m))
	c.step(late)
	c.wantSettled()
}
