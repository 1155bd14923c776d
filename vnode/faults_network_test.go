package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/vnode"
)

func TestClusterCutInTwoForMinutesBecomesOneAgain(t *testing.T) {
	long(t)
	runTrial(t, chaos.Options{Nodes: 5}, func(c trial) {
		rows := c.fill(c.Client(), 500)
		load := c.Load(chaos.Workload{Callers: 4, Pause: 3 * time.Second, Timeout: 500 * time.Millisecond})
		time.Sleep(5 * time.Second)
		minority := []string{c.Steward(), c.except(c.Steward())[0]}
		clients := chaos.LoadClients()
		c.Partition(append(minority, clients[0]), append(c.except(minority...), clients[1]))
		before := load.Tally()
		time.Sleep(5 * time.Minute)
		if now := load.Tally(); now.Errors == before.Errors || now.Writes == before.Writes {
			c.Errorf("one side should fail and the other write; the tally went from %+v to %+v", before, now)
		}
		load.Finish() // heals the network, and restarts nobody
		c.wantMembers("n1", "n2", "n3", "n4", "n5")
		c.hasAll(c.Client(), rows)
	})
}

func TestOnlyOneSideOfAPartitionChangesMembership(t *testing.T) {
	long(t)
	runTrial(t, chaos.Options{Nodes: 5}, func(c trial) {
		rows, steward := c.fill(c.Client(), 500), c.Steward()
		minority := []string{steward, c.except(steward)[0]}
		for _, name := range c.except(steward) {
			if !c.member(name).Voter {
				minority[1] = name
			}
		}
		majority, epoch := c.except(minority...), c.Topology().Epoch()
		// No time passes before the cut, so each joiner knows only its own side.
		minorJoiner, majorJoiner := c.Join(), c.Join()
		c.Partition(append(minority, minorJoiner, "client"), append(majority, majorJoiner))

		side := func(name string) admin.Cluster {
			return admin.Cluster{Seeds: []string{c.Addr(name)}, Network: c.Net().Host(spareIP)}
		}
		c.Net().Partition([]string{spareIP}, []string{c.IP(majority[0]), c.IP(majority[1]), c.IP(majority[2])})
		c.says(side(steward).Leave(c.within(15*time.Second), majority[0]), "no steward answers")

		for _, name := range append(minority, minorJoiner) {
			if now := c.holdings(name).Epoch; now != epoch {
				c.Errorf("%s, in the minority, went from epoch %d to %d", name, epoch, now)
			}
		}
		decided := sure(side(majorJoiner).Status(c.Context()))
		listed := func(name string) bool {
			return slices.ContainsFunc(decided.Nodes, func(n admin.NodeStatus) bool { return n.Name == name })
		}
		if decided.Epoch <= epoch || !listed(majorJoiner) || listed(minorJoiner) {
			c.Errorf("the majority should have admitted %s alone: %+v", majorJoiner, decided)
		}

		c.Heal()
		c.Settle()
		c.wantMembers("n1", "n2", "n3", "n4", "n5", "n6", "n7")
		c.CheckReplicas()
		c.hasAll(c.Client(), rows)
	})
}

func TestCutOffPrimaryMisleadsNoClient(t *testing.T) {
	for name, pick := range map[string]func(trial) string{
		"the steward": func(c trial) string { return c.Steward() },
		"another":     func(c trial) string { return c.except(c.Steward())[0] },
	} {
		t.Run(name, func(t *testing.T) {
			runTrial(t, chaos.Options{}, func(c trial) { cutPrimaryOff(c, pick(c)) })
		})
	}
}

func cutPrimaryOff(c trial, primary string) {
	near, far, key := c.ClientAt("near"), c.ClientAt("far"), c.KeyOn(primary)
	c.put(near, key, "old")
	c.has(near, key, "old") // the primary now holds leases
	c.Partition([]string{primary, "near"}, append(c.except(primary), "far"))

	var replaced atomic.Bool
	var answered, refused atomic.Int64
	reading, stop := context.WithCancel(c.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	readers.Go(func() {
		for ; reading.Err() == nil; time.Sleep(5 * time.Millisecond) {
			late := replaced.Load()
			readers.Go(func() {
				ctx, cancel := context.WithTimeout(reading, 20*time.Millisecond)
				defer cancel()
				switch got, err := near.Get(ctx, key); {
				case errors.Is(err, client.ErrUnavailable):
					refused.Add(1)
				case err != nil || late:
					c.Errorf("read %q, %v from the old primary", got, err)
				default:
					answered.Add(1)
				}
			})
		}
	})
	c.put(far, key, "new")
	replaced.Store(true)
	time.Sleep(time.Second)
	stop()
	readers.Wait()
	if answered.Load() == 0 || refused.Load() == 0 {
		c.Errorf("%d reads were answered and %d refused; want the first, and then the second", answered.Load(), refused.Load())
	}

	if err := near.Put(c.within(3*time.Second), key, []byte("beside")); err == nil {
		c.Error("the old primary acknowledged a write")
	}
	c.has(far, key, "new")
	c.Heal()
	c.Settle()
	c.CheckReplicas()
	c.has(near, key, "new")
}

func TestSickNodeDisturbsNoOther(t *testing.T) {
	long(t)
	const watched = time.Minute
	slow := func(d time.Duration) func(*chaos.Cluster, string) {
		return func(c *chaos.Cluster, name string) { c.Delay(name, d) }
	}
	for name, sicken := range map[string]func(*chaos.Cluster, string){
		"deaf":          (*chaos.Cluster).Deafen,
		"slow by 240ms": slow(240 * time.Millisecond), // a round trip just within a probe's time-out
		"slow by 300ms": slow(300 * time.Millisecond), // beyond that, and too short for a stall
		"slow by 400ms": slow(400 * time.Millisecond),
	} {
		for role, pick := range map[string]func(trial) string{
			"steward": func(c trial) string { return c.Steward() },
			"other":   func(c trial) string { return c.except(c.Steward())[0] },
		} {
			t.Run(fmt.Sprint(role, " ", name), func(t *testing.T) {
				opts := chaos.Options{Nodes: 4, Store: vnode.Memory}
				opts.Settings.Grace = 2 * watched // after it, rebuilding is right
				runTrial(t, opts, func(c trial) {
					sick, cl := pick(c), c.Client()
					c.fill(cl, 500)
					healthy := c.except(sick)
					load := c.Load(chaos.Workload{Callers: 4, Pause: 500 * time.Millisecond, Quiet: 10 * time.Second})
					copied := c.copied(healthy...)

					sicken(c.Cluster, sick)
					offences, down := map[string]int{}, map[string]bool{}
					for topo := range cl.Watch(c.within(watched)) {
						for _, m := range topo.Members() {
							if m.Down && !down[m.Name] {
								offences[m.Name]++
							}
							down[m.Name] = m.Down
						}
					}
					for name, n := range offences {
						if name != sick || n > 1 {
							c.Errorf("%s is sick, and %s was put out of service %d times", sick, name, n)
						}
					}
					if copied = c.copied(healthy...) - copied; copied > 0 {
						c.Errorf("healthy nodes were sent %d rows", copied)
					}
					if stall := load.Tally().LongestStall; stall < 100*time.Millisecond {
						c.Errorf("no caller noticed: the longest call took %v", stall)
					}
					load.Finish()
				})
			})
		}
	}
}

// Every other node seems silent to it, and yet Raft can commit what it proposes.
func TestSlowStewardBlamesNoOther(t *testing.T) {
	for seed := range uint64(4) {
		runTrial(t, chaos.Options{Nodes: 3, Store: vnode.Memory, Seed: seed}, func(c trial) {
			sick, cl := c.Steward(), c.Client()
			load := c.Load(chaos.Workload{Callers: 4, Pause: 500 * time.Millisecond})
			c.Delay(sick, 400*time.Millisecond)
			for topo := range cl.Watch(c.within(20 * time.Second)) {
				for _, m := range topo.Members() {
					if m.Down && m.Name != sick {
						c.Fatalf("%s is slow, and %s was put out of service", sick, m.Name)
					}
				}
			}
			if !c.member(sick).Down {
				c.Errorf("%s is still in service", sick)
			}
			load.Finish()
		})
	}
}

func TestFailoverGoesAheadOnASlowVotersVote(t *testing.T) {
	for name, harm := range map[string]func(*chaos.Cluster, string){
		"a crash":  func(c *chaos.Cluster, name string) { c.Kill(name) },
		"a freeze": func(c *chaos.Cluster, name string) { c.Freeze(name) },
	} {
		t.Run(name, func(t *testing.T) {
			runTrial(t, chaos.Options{Nodes: 3, Store: vnode.Memory}, func(c trial) {
				cl, others := c.Client(), c.except(c.Steward())
				slow, lost := others[0], others[1]
				key := c.KeyOn(lost)
				c.put(cl, key, "old")
				c.Delay(slow, 300*time.Millisecond)
				harm(c.Cluster, lost)
				c.put(cl, key, "new")
				c.has(cl, key, "new")
				c.Mend()
			})
		})
	}
}

func TestWritesResumeWhileALearnerIsOutOfItsPrimarysReach(t *testing.T) {
	runTrial(t, chaos.Options{Nodes: 5}, func(c trial) {
		cl, others := c.Client(), c.except(c.Steward())
		rows := c.fill(cl, 200)
		c.Partition(others[:1], others[1:2])
		c.ok(cl.PutMany(c.Context(), rows))
		time.Sleep(3 * time.Second) // one of the two is out and back, and cannot learn from the other

		c.delayAll(25 * time.Millisecond) // so that no copy is made within a back-off
		c.Kill(others[2])
		c.ok(cl.PutMany(c.within(15*time.Second), rows)) // half the grace period
		c.Mend()
		c.Settle()
		c.CheckReplicas()
	})
}
