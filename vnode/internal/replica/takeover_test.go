package replica_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
)

// strand leaves two increments in one range at node a and one backup only, and
// crashes a. The second carries a commit mark, which must not clear the first's mark.
func (r *rig) strand(missed *node) (writes []protocol.Request) {
	r.Helper()
	r.cut(r.a, missed)
	for _, key := range r.keysIn(r.rangeOf("k"), 2) {
		writes = append(writes, r.incr(key))
		r.a.send(writes[len(writes)-1]).waits()
	}
	r.a.crash()
	r.net.HealAll()
	return writes
}

// retryOnce checks that retrying increments of new rows leaves each applied once.
func (n *node) retryOnce(writes []protocol.Request) {
	n.rig.Helper()
	for _, q := range writes {
		n.send(q).gives("1")
		n.send(get(q.Key)).gives("1")
	}
}

func TestNewPrimaryMakesTheCopiesEqual(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"at once":        func(*rig) {},
		"after a split":  (*rig).split,
		"after restarts": func(r *rig) { r.b.restart(); r.renew(r.b); r.c.restart(); r.renew(r.c) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateEach(t, map[string]string{"it has the writes": "1", "it lacks the writes": absent}, func(r *rig, want string) {
				writes := r.strand(map[string]*node{"1": r.c, absent: r.b}[want])
				meanwhile(r)
				r.appoint(nodes{r.b, r.c})
				for _, q := range writes {
					r.b.send(get(q.Key)).gives(want)
					r.c.stores(q.Key, want)
				}
				r.appoint(nodes{r.c, r.b})
				r.c.retryOnce(writes)
			})
		})
	}
}

func TestRestartedPrimaryMakesTheCopiesEqualUnderANewTerm(t *testing.T) {
	simulateEach(t, map[string]string{"only it has the write": "1", "only it lacks the write": absent}, func(r *rig, want string) {
		r.a.do(r.put("old", "v"))
		before := r.a.send(get("old")).is(protocol.OK).reply.Version
		if want == absent {
			r.a.disk.syncs.shut()
		} else {
			r.cut(r.a, r.b, r.c)
		}
		write := r.incr("k")
		r.a.send(write).waits()
		r.a.restart()
		r.net.HealAll()
		r.a.send(get("k")).is(protocol.Busy)

		r.renew(r.a)
		r.announce()
		r.a.send(get("k")).gives(want)
		r.b.stores("k", want)
		r.c.stores("k", want)
		r.a.retryOnce([]protocol.Request{write})
		r.a.do(r.put("old", "w"))
		if after := r.a.send(get("old")).is(protocol.OK).reply.Version; after.Compare(before) <= 0 {
			r.Errorf("version %v followed %v", after, before)
		}
	})
}

func TestNewPrimaryServesOnlyOnceItsRepairsCommit(t *testing.T) {
	simulate(t, func(r *rig) {
		key := r.strand(r.c)[0].Key
		time.Sleep(pastLease)
		r.c.disk.syncs.shut()
		r.appoint(nodes{r.b, r.c})
		read := r.b.send(get(key)).waits()
		r.b.declinesScan(key)
		r.c.disk.syncs.open()
		read.gives("1")
	})
}

func TestSplitAmidATakeoverKeepsTheGatheredMarks(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.lease()
		writes := r.strand(r.b)
		r.appoint(nodes{r.b, r.c})
		read := r.b.send(get(writes[0].Key)).waits() // b has c's marks, and is waiting out a's lease
		r.split()
		read.gives(absent)
		for _, q := range writes {
			r.b.send(get(q.Key)).gives(absent)
			r.c.stores(q.Key, absent)
		}
	})
}

func TestSplitKeepsWritesWaitingAndFailsAPage(t *testing.T) {
	simulate(t, func(r *rig) {
		whole := r.rangeOf("k")
		key := r.keysIn(whole, 16)[15]
		r.a.lease()
		r.cut(r.a, r.b)
		write := r.a.send(r.put(key, "v")).waits()
		scan := r.a.scan(whole)
		write.waits()
		if r.split(); r.rangeOf(key).Start == whole.Start {
			r.Fatal("the write is meant to fall in the upper half, and the scan in the lower")
		}
		write.waits()
		r.net.HealAll()
		write.is(protocol.OK)
		if p := <-scan; p.err == nil { // the halves may part ways, so no one of them can vouch for the page
			r.Errorf("the scan gave %d rows across a split", len(p.Rows))
		}
	})
}
