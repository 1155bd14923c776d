package replica_test

import (
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

func TestClaimedLearnerIsAwaitedUntilTheRevisionChanges(t *testing.T) {
	simulate(t, func(r *rig) {
		r.teach(nodes{r.a, r.b}, r.c)
		r.isolate(r.c)
		r.a.send(r.put("k", "1")).is(protocol.InDoubt)
		r.renew(r.b) // a new epoch, and the same revisions
		r.announce()
		time.Sleep(quiet)
		r.a.send(r.put("k", "2")).is(protocol.Busy)
		if n := len(r.a.set.Claims()); n != r.topology().Len() {
			r.Errorf("%d claims are left of %d", n, r.topology().Len())
		}

		r.appoint(nodes{r.a, r.b})
		r.a.do(r.put("k", "3"))
		if n := len(r.a.set.Claims()); n > 0 {
			r.Errorf("%d claims outlived their revision", n)
		}
	})
}

func TestLearnerIsAwaitedBeforeItIsClaimed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.b.disk.syncs.shut() // holds the lesson at its last step
		r.appoint(nodes{r.a, r.b}, r.c)
		time.Sleep(moment)
		r.isolate(r.c)
		write := r.a.send(r.put("k", "v"))
		r.b.disk.syncs.open()
		write.waits()
		r.net.HealAll()
		write.is(protocol.OK)
		r.c.stores("k", "v")
	})
}

func TestLearnerOutOfReachHoldsUpNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.isolate(r.c)
		r.appoint(nodes{r.a, r.b}, r.c)
		time.Sleep(quiet)
		r.a.do(r.put("k", "v"))
		r.a.send(get("k")).gives("v")
		if n := len(r.a.set.Claims()); n > 0 {
			r.Errorf("it is claimed in %d ranges", n)
		}
	})
}

// house gives b and c homes, so that they keep their rows while out of sync.
func (r *rig) house() {
	r.agree(func(d *ring.Draft) { d.Place(r.b.ID); d.Place(r.c.ID) })
	r.announce()
}

func TestReturningCopyFetchesTheDifferenceAndLosesItsOldRows(t *testing.T) {
	simulate(t, func(r *rig) {
		r.house()
		r.a.do(r.put("same", "1"), r.put("changed", "1"), r.put("deleted", "1"))
		r.appoint(nodes{r.a, r.b})
		r.a.do(r.put("changed", "2"), r.del("deleted"), r.put("new", "2"))
		r.c.stores("deleted", "1")
		r.teach(nodes{r.a, r.b}, r.c)
		for key, want := range map[string]string{"same": "1", "changed": "2", "deleted": absent, "new": "2"} {
			r.c.stores(key, want)
		}
		if n := must(r.c.set.Inspect()).Copied; n != 3 {
			r.Errorf("%d rows were copied, and 3 differed", n)
		}
	})
}

func TestReturningCopyForgetsWritesThatNeverCommitted(t *testing.T) {
	simulate(t, func(r *rig) {
		r.house()
		writes := r.strand(r.b)
		r.appoint(nodes{r.b})
		r.teach(nodes{r.b}, r.c)
		r.c.stores(writes[0].Key, absent)
		r.appoint(nodes{r.b, r.c})
		r.appoint(nodes{r.c, r.b})
		r.c.retryOnce(writes)
	})
}

func TestRowsAreDeletedWhenTheirRangeMovesAway(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.do(r.put("k", "v"))
		r.appoint(nodes{r.a, r.b})
		time.Sleep(moment)
		r.b.stores("k", "v")
		r.c.stores("k", absent)
	})
}

func TestCacheRangeComesBackEmpty(t *testing.T) {
	simulateWith(t, ring.Settings{Replicas: 1}, true, func(r *rig) {
		r.a.do(r.put("k", "old"))
		r.appoint(nodes{r.b})
		r.b.do(r.put("k", "new"))
		r.appoint(nodes{r.a})
		r.a.send(get("k")).gives(absent)
	})
}

func TestOnlyARangeThatTakesWritesIsThrottled(t *testing.T) {
	for name, copies := range map[string]int{"at the floor": 2, "below the floor": 1} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, ring.Settings{Throttle: 256 << 10}, true, func(r *rig) {
				r.appoint(nodes{r.a, r.b})
				r.a.do(r.put("k", strings.Repeat("v", 1<<20)))
				start := time.Now()
				r.teach(r.all()[:copies], r.c)
				if took := time.Since(start); (took > time.Second) != (copies == 2) {
					r.Errorf("four seconds' worth of rows took %v of simulated time", took)
				}
			})
		})
	}
}

func TestLessonEndsThoughRowsAreAppendedFasterThanTheThrottle(t *testing.T) {
	simulateWith(t, ring.Settings{Throttle: 256 << 10}, true, func(r *rig) {
		r.appoint(nodes{r.a, r.b})
		rows := 0
		add := func() {
			q := r.put("k", strings.Repeat("v", 32<<10))
			q.Sort, rows = string(client.Sort(rows)), rows+1
			r.a.do(q)
		}
		for range 16 {
			add()
		}
		r.appoint(nodes{r.a, r.b}, r.c)
		for start := time.Now(); len(r.a.set.Claims()) < r.topology().Len(); time.Sleep(moment) {
			if add(); time.Since(start) > 10*time.Second {
				r.Fatalf("it lacked two seconds' worth of rows, and has been sent %d", must(r.c.set.Inspect()).Copied)
			}
		}
		for i := range rows {
			if _, found, _ := r.c.disk.Get(append(r.rowKey("k"), client.Sort(i)...), nil); !found {
				r.Fatalf("the learner lacks row %d of %d", i, rows)
			}
		}
	})
}
