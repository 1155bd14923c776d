package steward_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

const grace = 30 * time.Second

// cluster plays the nodes around a steward, which runs on node 1, the only
// voter. It checks every decision against what no decision may do.
type cluster struct {
	*testing.T
	*ring.Topology
	steward *steward.Steward
	now     time.Duration
}

type ids = []ring.NodeID

func newMember(id ring.NodeID) ring.Member {
	return ring.Member{Node: ring.Node{Name: fmt.Sprint("n", uint64(id)), Addr: fmt.Sprint("10.0.0.1:", uint64(id))}, ID: id, Boot: 1}
}

// newCluster returns settled members with the ids 1 to n.
func newCluster(t *testing.T, n ring.NodeID, replicas int) *cluster {
	topo, err := ring.Found(1, newMember(1), ring.Settings{Replicas: replicas, Grace: grace})
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{T: t, Topology: topo, steward: steward.New(1)}
	var joins []steward.Report
	for id := ring.NodeID(2); id <= n; id++ {
		joins = append(joins, steward.Report{From: newMember(id)})
	}
	c.step(joins...)
	c.catchUp()
	c.wantSettled()
	return c
}

// step has reports weighed, and takes further steps until nothing changes. It returns the first report's refusal.
func (c *cluster) step(reports ...steward.Report) (refusal string) {
	c.Helper()
	for range 20 {
		d, err := c.steward.Step(c.Topology, reports, c.now)
		if err != nil {
			c.Fatal(err)
		}
		if len(reports) > 0 {
			refusal = d.Refusals[0]
		}
		if d.Next == nil {
			return refusal
		}
		c.check(d.Next, reports)
		c.Topology, reports = d.Next, nil
	}
	c.Fatal("the steward keeps changing its mind")
	return ""
}

// check fails if a copy is in sync that may lack a write. So it also fails if
// such a copy is promoted, or put in the place of the last.
func (c *cluster) check(next *ring.Topology, reports []steward.Report) {
	c.Helper()
	claimed, forfeit := map[replica.Claim]ring.NodeID{}, false
	for _, r := range reports {
		forfeit = forfeit || len(r.Abandon) > 0
		for _, claim := range r.Claims {
			claimed[claim] = r.From.ID
		}
	}
	for _, r := range next.Ranges() {
		was := c.Range(c.Locate([]byte(r.Start)))
		for _, id := range r.InSync {
			if slices.Contains(was.InSync, id) || forfeit {
				continue
			}
			if claimed[replica.Claim{Start: was.Start, Revision: was.Revision, Learner: id}] != was.Primary() || !slices.Contains(was.Learners, id) {
				c.Fatalf("%v is in sync with no claim: %+v became %+v", id, was, r)
			}
		}
		if r.Term < was.Term || r.Term == was.Term && r.Primary() != was.Primary() {
			c.Fatalf("the term did not rise: %+v became %+v", was, r)
		}
	}
}

func (c *cluster) member(id ring.NodeID) ring.Member {
	c.Helper()
	m, ok := c.Member(id)
	if !ok {
		c.Fatalf("%v is no member", id)
	}
	return m
}

// claims returns a member's claims of the learners that pick chooses.
func (c *cluster) claims(primary ring.NodeID, pick func(learner ring.NodeID) bool) (claims []replica.Claim) {
	for _, r := range c.Ranges() {
		for _, id := range r.Learners {
			if r.Primary() == primary && pick(id) {
				claims = append(claims, replica.Claim{Start: r.Start, Revision: r.Revision, Learner: id})
			}
		}
	}
	return claims
}

// catchUp claims learners until there are none.
func (c *cluster) catchUp() {
	c.Helper()
	for range 10 {
		var reports []steward.Report
		for _, m := range c.Members() {
			if claims := c.claims(m.ID, func(ring.NodeID) bool { return true }); len(claims) > 0 {
				reports = append(reports, steward.Report{From: m, Wish: wishOf(m), Claims: claims})
			}
		}
		if reports == nil {
			return
		}
		c.step(reports...)
	}
	c.Fatal("there are always more learners")
}

func wishOf(m ring.Member) steward.Wish {
	if m.Phase == ring.Leaving {
		return steward.Leave
	}
	return steward.Serve
}

// silent is the outcome of probing members that do not answer.
func (c *cluster) silent(dead ...ring.NodeID) map[ring.NodeID]uint64 {
	boots := map[ring.NodeID]uint64{}
	for _, id := range dead {
		m, _ := c.Member(id)
		boots[id] = m.Boot
	}
	return boots
}

func (c *cluster) kill(dead ...ring.NodeID) {
	c.Helper()
	c.step(steward.Report{From: c.member(1), Suspects: dead, Silent: c.silent(dead...)})
}

// bringBack has a member report once its back-off is over.
func (c *cluster) bringBack(id ring.NodeID) {
	c.Helper()
	c.wait(2 * time.Second)
	c.step(steward.Report{From: c.member(id)})
}

func (c *cluster) wait(d time.Duration) {
	c.Helper()
	c.now += d
	c.step()
}

func (c *cluster) down() (down ids) {
	for _, m := range c.Members() {
		if m.Down {
			down = append(down, m.ID)
		}
	}
	return down
}

func (c *cluster) count(is func(ring.Range) bool) (n int) {
	for _, r := range c.Ranges() {
		if is(r) {
			n++
		}
	}
	return n
}

func (c *cluster) wantSettled() {
	c.Helper()
	for _, m := range c.Members() {
		if m.Down || m.Phase != ring.Active {
			c.Fatalf("not settled: %+v", m)
		}
	}
	for _, r := range c.Ranges() {
		if !r.Settled() || len(r.InSync) != min(c.Settings().Replicas, len(c.Members())) {
			c.Fatalf("not settled among %d members: %+v", len(c.Members()), r)
		}
	}
}
