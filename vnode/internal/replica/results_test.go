package replica_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
)

const pastResults = 7 * time.Minute // by then a result is forgotten

// leap moves on every node's clocks, which is cheaper than sleeping through the ticks.
func (r *rig) leap(d time.Duration) {
	for _, n := range r.all() {
		n.time.shift(d, d)
	}
	time.Sleep(6 * time.Second) // for a sweep
}

// heirs are the ways for a node to be primary later, with c out of sync at first.
func heirs() map[string]func(*rig) *node {
	return map[string]func(*rig) *node{
		"the same primary": func(r *rig) *node { return r.a },
		"a backup":         func(r *rig) *node { r.appoint(nodes{r.b, r.a}); return r.b },
		"a learner": func(r *rig) *node {
			r.teach(nodes{r.a, r.b}, r.c)
			r.appoint(r.all())
			r.appoint(nodes{r.c, r.b})
			return r.c
		},
		"after a power cut": func(r *rig) *node {
			r.b.crash()
			r.a.restart()
			r.b.restart()
			r.renew(r.a)
			r.renew(r.b)
			r.announce()
			return r.a
		},
	}
}

func TestRetryIsAnsweredAndNotApplied(t *testing.T) {
	simulateEach(t, heirs(), func(r *rig, heir func(*rig) *node) {
		r.appoint(nodes{r.a, r.b})
		write := r.incr("k")
		r.a.do(write, r.incr("k"))
		r.leap(4 * time.Minute)
		n := heir(r)
		n.send(write).gives("1")
		n.send(get("k")).gives("2")
	})
}

func TestRetryPastTheHorizonIsRefused(t *testing.T) {
	simulateEach(t, heirs(), func(r *rig, heir func(*rig) *node) {
		r.appoint(nodes{r.a, r.b})
		write := r.incr("k")
		r.a.do(write)
		r.leap(pastResults)
		later := r.put("other", "v")
		later.ID.Sent += pastResults.Milliseconds()
		r.a.do(later)
		n := heir(r)
		n.send(write).is(protocol.Stale)
		n.send(get("k")).gives("1")
	})
}

func TestHorizonIsReplicated(t *testing.T) {
	simulate(t, func(r *rig) {
		write := r.incr("k")
		r.a.clock.Advance(r.a.clock.Now() + pastResults.Milliseconds())
		r.a.send(write).is(protocol.Stale)
		r.a.lease()
		r.a.crash()
		r.appoint(nodes{r.b, r.c})
		r.b.send(write).is(protocol.Stale)
	})
}

func TestLateAttemptCannotFollowItsLanesNextWrite(t *testing.T) {
	simulateEach(t, heirs(), func(r *rig, heir func(*rig) *node) {
		r.appoint(nodes{r.a, r.b})
		first := r.put("k", "first")
		second := first
		second.ID.Seq, second.Value = first.ID.Seq+1, []byte("second")
		r.a.do(first, second)
		n := heir(r)
		n.send(first).is(protocol.Stale)
		n.send(get("k")).gives("second")
	})
}

func TestRefusedRetryStopsTheAttemptStillAbroad(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.do(r.put("k", "v"))
		delayed := r.create("k", "refused")
		retry := delayed
		retry.Flags |= protocol.Repeat
		r.a.send(retry).is(protocol.Conflict)
		r.a.do(r.del("k"))
		r.a.send(delayed).is(protocol.Conflict)
		r.a.send(get("k")).gives(absent)
	})
}

func TestExpiryIsADeleteThatEveryCopyHas(t *testing.T) {
	simulateEach(t, map[string]func(*rig){
		"read": func(r *rig) {
			r.cut(r.a, r.b)
			read := r.a.send(get("k")).waits()
			r.net.HealAll()
			read.gives(absent)
		},
		"scanned": func(r *rig) {
			if p := <-r.a.scan(r.rangeOf("k")); p.err != nil || len(p.Rows)+len(p.Rest) > 0 {
				r.Errorf("got %+v, want an empty range", p)
			}
		},
		"swept": func(*rig) { time.Sleep(6 * time.Second) },
	}, func(r *rig, notice func(*rig)) {
		write := r.put("k", "v")
		write.TTL = moment.Milliseconds()
		r.a.do(write)
		r.a.send(get("k")).gives("v")
		time.Sleep(moment)
		notice(r)
		for _, n := range r.all() {
			n.stores("k", absent)
		}
	})
}

func TestWallClockExpiresNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		write := r.put("k", "v")
		write.TTL = time.Minute.Milliseconds()
		r.a.do(write)
		r.a.time.shift(time.Hour, 0)
		time.Sleep(6 * time.Second)
		r.a.send(get("k")).gives("v")
		r.a.do(r.put("other", "v"))
	})
}
