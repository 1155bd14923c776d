package replica_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
)

func TestReadNeedsALeaseFromEveryAwaitedCopy(t *testing.T) {
	simulateEach(t, map[string]func(*rig) *node{
		"first backup":    func(r *rig) *node { return r.b },
		"second backup":   func(r *rig) *node { return r.c },
		"claimed learner": func(r *rig) *node { r.teach(nodes{r.a, r.b}, r.c); return r.c },
	}, func(r *rig, grantor func(*rig) *node) {
		r.a.do(r.put("k", "v"))
		r.isolate(grantor(r))
		r.a.send(get("k")).gives("v")
		time.Sleep(pastLease)
		r.a.send(get("k")).is(protocol.Busy)
	})
}

func TestFailedConditionNeedsTheLease(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.do(r.put("k", "v"))
		r.isolate(r.a)
		r.assign(nodes{r.b, r.c})
		r.announce(r.b, r.c)
		r.b.do(r.del("k"))
		r.a.send(r.create("k", "w")).is(protocol.Busy)
	})
}

func TestLeaseRunsFromTheAsking(t *testing.T) {
	simulate(t, func(r *rig) {
		const delay = 200 * time.Millisecond
		r.net.SetDelay(r.b.ip, r.a.ip, delay)
		r.net.SetDelay(r.c.ip, r.a.ip, delay)
		r.a.lease()
		r.isolate(r.a)
		time.Sleep(pastLease - delay)
		r.a.send(get("k")).is(protocol.Busy)
	})
}

func TestReadsOutwaitALinkTooSlowForLeases(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.do(r.put("k", "v"))
		r.net.SetDelay(r.b.ip, r.a.ip, 680*time.Millisecond)
		time.Sleep(pastLease)
		first := r.a.send(get("k"))
		time.Sleep(pastLease) // too late for the first one's lease, so the second waits for two batches
		r.a.send(get("k")).gives("v")
		first.gives("v")

		if p := <-r.a.scan(r.topology().Tables()[0].Span()); p.err != nil || len(p.Rows) != 1 || len(p.Rest) > 0 {
			r.Errorf("a scan read %d rows and left %d spans, %v", len(p.Rows), len(p.Rest), p.err)
		}
	})
}

func TestLeaseCountsOnlyUnderTheGrantorsEpoch(t *testing.T) {
	simulate(t, func(r *rig) {
		r.assign(nodes{r.b, r.c})
		r.announce(r.b, r.c)
		r.b.do(r.put("k", "v"))
		r.a.send(get("k")).is(protocol.Moved)
	})
}

func TestHolderEndsALeaseByEitherClock(t *testing.T) {
	type jump struct{ wall, monotonic time.Duration }
	simulateEach(t, map[string]jump{
		"the machine was suspended":   {wall: pastLease},
		"the wall clock was set back": {monotonic: pastLease},
	}, func(r *rig, j jump) {
		r.a.lease()
		r.isolate(r.a)
		r.a.send(get("k")).gives(absent)
		r.a.time.shift(j.wall, j.monotonic)
		r.a.send(get("k")).is(protocol.Busy)
	})
}

func TestPromotedBackupWaitsOutTheLeaseItGave(t *testing.T) {
	simulateEach(t, map[string]func(*rig){
		"as a rule":                    func(*rig) {},
		"the holder's clocks are slow": func(r *rig) { r.a.time.shift(-15*time.Millisecond, -15*time.Millisecond) },
		"its own wall clock leaps":     func(r *rig) { r.b.time.shift(time.Hour, 0) },
		"it has restarted":             func(r *rig) { r.b.restart(); r.renew(r.b) },
	}, func(r *rig, meanwhile func(*rig)) {
		r.a.lease()
		r.isolate(r.a)
		meanwhile(r)
		r.assign(nodes{r.b, r.c})
		r.announce(r.b, r.c)
		r.b.do(r.put("k", "v"))
		r.a.send(get("k")).is(protocol.Busy)
	})
}

func TestHandoverEndsTheLeaseWithoutWaiting(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.lease()
		r.assign(nodes{r.b, r.c})
		r.announce(r.b)
		start := time.Now()
		if r.b.do(r.put("k", "v")); time.Since(start) > moment {
			r.Errorf("the handover took %v of simulated time", time.Since(start))
		}
		r.a.send(get("k")).is(protocol.Moved)
	})
}
