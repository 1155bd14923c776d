package steward_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

var histories = flag.Uint64("histories", 12, "how many seeded histories to try")

// process is a node as it really is, whatever the topology says.
type process struct {
	ring.Member
	wish steward.Wish
	dead bool
}

// history harms a cluster at random. No store is ever lost, and node 1 stays.
type history struct {
	*cluster
	rand      *rand.Rand
	processes []*process
	delayed   []steward.Report // old claims, still on their way
}

func TestAnyHistoryEndsSettled(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := history{cluster: newCluster(t, 3, 1+int(seed%3)), rand: rand.New(rand.NewPCG(seed, 0))}
			for _, m := range h.Members() {
				h.processes = append(h.processes, &process{Member: m})
			}
			for range 30 {
				h.happen()
				h.report(0.6)
			}
			staying := 0
			for _, p := range h.processes {
				if p.dead {
					p.dead, p.Boot = false, p.Boot+1
				}
				if p.wish == steward.Serve {
					staying++
				}
			}
			for range 10 {
				h.now += 5 * time.Second
				h.report(1)
			}
			if h.wantSettled(); len(h.Members()) != staying {
				t.Errorf("there are %d members, want %d", len(h.Members()), staying)
			}
		})
	}
}

func (h *history) happen() {
	const maxProcesses = 6
	h.now += time.Duration(h.rand.IntN(1000)) * time.Millisecond
	p := h.processes[1+h.rand.IntN(len(h.processes)-1)]
	switch n := h.rand.IntN(12); {
	case n < 2 && len(h.processes) < maxProcesses:
		h.processes = append(h.processes, &process{Member: newMember(ring.NodeID(len(h.processes) + 1))})
	case n == 2:
		p.wish = steward.Leave
	case n == 3:
		p.wish = steward.Serve
	case n == 4:
		h.now += grace
	case n == 5:
		h.steward = steward.New(1)
	case n < 8:
		p.dead = true
	case n < 10:
		p.dead = false
	default:
		p.dead, p.Boot = false, p.Boot+1
	}
}

// report lets each live node report, and each of its claims be ready, with a probability.
func (h *history) report(chance float64) {
	h.Helper()
	var dead ids
	for _, p := range h.processes {
		if p.dead {
			dead = append(dead, p.ID)
		}
	}
	var reports []steward.Report
	for _, p := range h.processes {
		if !p.dead && h.rand.Float64() < chance {
			claims := h.claims(p.ID, func(id ring.NodeID) bool { return !slices.Contains(dead, id) && h.rand.Float64() < chance })
			reports = append(reports, steward.Report{
				From: p.Member, Wish: p.wish, Claims: claims, Suspects: dead, Silent: h.silent(dead...),
				Progress: h.restartOf(p.Member).Progress,
			})
		}
	}
	if h.rand.Float64() > chance {
		reports, h.delayed = h.delayed, reports
	}
	h.step(reports...)
}
