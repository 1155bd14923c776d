package replica_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

func TestWriteIsAcknowledgedOnceEveryCopyHasSyncedIt(t *testing.T) {
	simulate(t, func(r *rig) {
		for _, slow := range r.all() {
			slow.disk.syncs.shut()
			write := r.a.send(r.put(slow.Name, "v")).waits()
			slow.disk.syncs.open()
			write.is(protocol.OK)
			time.Sleep(quiet)
		}
		r.a.do(r.put("last", "v"))
		for _, n := range r.all() {
			n.crash()
		}
		for _, n := range r.all() {
			n.restart()
			n.stores("last", "v")
		}
	})
}

func TestOrderedWriteIsResentUntilItCommits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cut(r.a, r.b)
		r.a.send(r.put("k", "v")).is(protocol.InDoubt) // its caller is let go, but the write is not
		r.net.Reset(r.a.ip, r.b.ip)
		r.a.send(r.put("k", "never ordered")).is(protocol.Busy)
		r.net.HealAll()
		time.Sleep(quiet)
		r.b.stores("k", "v")
		r.a.send(get("k")).gives("v")
	})
}

func TestDeposedPrimaryTellsItsCallersAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.isolate(r.a)
		write := r.a.send(r.put("k", "v")).waits()
		r.appoint(nodes{r.b, r.c})
		write.is(protocol.InDoubt)
		if moved := r.a.send(get("k")).is(protocol.Moved).reply; moved.Owner != r.b.ID || string(moved.Value) != r.b.Addr {
			r.Errorf("got %+v, want a redirect to b", moved)
		}
	})
}

func TestBackupsRefuseAnOlderTerm(t *testing.T) {
	simulate(t, func(r *rig) {
		r.assign(nodes{r.b, r.c})
		r.announce(r.b, r.c)
		r.a.send(r.put("k", "from the old primary")).is(protocol.InDoubt)
		r.b.stores("k", absent)
		r.c.stores("k", absent)
	})
}

func TestRepliesWaitForWhatTheySawToCommit(t *testing.T) {
	type step struct {
		write, observer protocol.Request
		want            protocol.Status
	}
	simulateEach(t, map[string]func(*rig) step{
		"read of a put":    func(r *rig) step { return step{r.put("old", "v"), get("old"), protocol.OK} },
		"read of a delete": func(r *rig) step { return step{r.del("old"), get("old"), protocol.NotFound} },
		"failed condition": func(r *rig) step { return step{r.put("new", "v"), r.create("new", "w"), protocol.Conflict} },
		"retry":            func(r *rig) step { q := r.incr("new"); return step{q, q, protocol.OK} },
	}, func(r *rig, plan func(*rig) step) {
		r.a.do(r.put("old", "1"), r.put("other", "1"))
		s := plan(r)
		r.cut(r.a, r.b)
		r.a.send(s.write).waits()
		observer := r.a.send(s.observer).waits()
		r.a.send(get("other")).gives("1") // so it is not for a lease that the observer waits
		r.net.HealAll()
		observer.is(s.want)
	})
}

func TestWritesNeedEnoughCopies(t *testing.T) {
	simulate(t, func(r *rig) {
		r.appoint(nodes{r.a, r.b})
		r.a.do(r.put("k", "two copies"))
		r.cut(r.a, r.b)
		underWay := r.a.send(r.put("other", "v")).waits()
		r.appoint(nodes{r.a})
		underWay.is(protocol.InDoubt)
		r.a.send(r.put("k", "one copy")).is(protocol.Busy)
		r.a.send(get("k")).gives("two copies")
	})
}

func TestSlowDiskHoldsUpNoOtherRequestOnTheConnection(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.lease()
		r.a.disk.reads.shut()
		read := r.a.send(get("k")).waits()
		r.a.send(protocol.Request{Table: 99}).is(protocol.NoTable)
		r.a.disk.reads.open()
		read.gives(absent)
	})
}

func TestCallerThatDoesNotReadHoldsUpNoWrite(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.lease()
		r.b.disk.syncs.shut()
		r.a.send(r.put("k", strings.Repeat("v", 1<<20))).waits() // more than a socket holds
		r.a.send(get("k")).waits()                               // so the commit sends this reply
		r.net.Cut(r.a.ip, callersIP)
		r.b.disk.syncs.open()
		time.Sleep(moment)
		r.a.send(r.put("k", "next")).waits()
		r.b.stores("k", "next")
	})
}

func TestPausedPrimaryBlamesNobody(t *testing.T) {
	simulate(t, func(r *rig) {
		r.cut(r.a, r.b)
		r.a.send(r.put("k", "v")).waits()
		time.Sleep(200 * time.Millisecond)
		r.a.time.shift(time.Minute, time.Minute) // as a process finds its clocks after a pause
		time.Sleep(300 * time.Millisecond)
		if ids := r.a.set.Stalled(); len(ids) > 0 {
			r.Fatalf("it accuses %v on waking", ids)
		}
		time.Sleep(time.Second)
		if ids := r.a.set.Stalled(); !slices.Equal(ids, []ring.NodeID{r.b.ID}) {
			r.Errorf("after a second awake it accuses %v, want b", ids)
		}
	})
}
