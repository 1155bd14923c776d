package replica_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func TestOnlyALeasedPrimaryReadsAPage(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.do(r.put("k", "v"))
		r.b.declinesScan("k")
		r.isolate(r.a)
		r.assign(nodes{r.b, r.c})
		r.announce(r.b, r.c)
		r.b.do(r.put("k", "w"))
		r.a.declinesScan("k")
	})
}

func TestPageIsWithheldIfItsPrimaryIsDeposedBeforeItCommits(t *testing.T) {
	simulate(t, func(r *rig) {
		r.a.lease()
		r.isolate(r.a)
		r.a.send(r.put("k", "never committed")).waits()
		scan := r.a.scan(r.rangeOf("k"))
		time.Sleep(moment)
		r.appoint(nodes{r.b, r.c})
		if p := <-scan; p.err == nil {
			r.Errorf("got a page of %d rows", len(p.Rows))
		}
	})
}

func TestPageWaitsOnlyForItsOwnRangesLeases(t *testing.T) {
	simulate(t, func(r *rig) {
		r.agree(func(d *ring.Draft) { d.SetReplicas(0, []ring.NodeID{r.a.ID, r.b.ID}, nil) })
		r.announce()
		time.Sleep(pastLease)
		r.isolate(r.c)
		start := time.Now()
		if p := <-r.a.scan(r.topology().Range(0).Span); p.err != nil || len(p.Rest) > 0 || time.Since(start) > moment {
			r.Errorf("got %+v after %v of simulated time", p, time.Since(start))
		}
	})
}

func TestPageStopsAtTheEndOfItsRange(t *testing.T) {
	simulate(t, func(r *rig) {
		owned, moved := r.topology().Range(0).Span, r.topology().Range(1).Span
		r.a.do(r.put(r.keysIn(moved, 1)[0], "v"))
		r.agree(func(d *ring.Draft) { d.SetReplicas(1, []ring.NodeID{r.b.ID, r.a.ID}, nil) })
		r.announce()
		p := <-r.a.scan(ring.Span{Start: owned.Start, End: moved.End})
		if p.err != nil || len(p.Rows) > 0 || !slices.Equal(p.Rest, []ring.Span{moved}) {
			r.Errorf("got %+v, want the second range back unread", p)
		}
	})
}

func TestCursorSurvivesDeletesSplitsAndAHandover(t *testing.T) {
	simulateWith(t, ring.Settings{}, true, func(r *rig) {
		keys := r.keysIn(r.rangeOf("k"), 6)
		for _, key := range keys {
			r.a.do(r.put(key, strings.Repeat("v", 600<<10)))
		}
		var got []string
		read := func(n *node, spans []ring.Span) []ring.Span {
			n.lease()
			p := <-n.scan(spans...)
			for _, row := range must(p.Rows, p.err) {
				got = append(got, string(row.Key))
			}
			return p.Rest
		}
		rest := read(r.a, []ring.Span{r.rangeOf("k")})
		if len(got) == len(keys) {
			r.Fatal("the rows are meant to need several pages")
		}
		r.a.do(r.del(keys[0]))
		r.split()
		r.appoint(nodes{r.b, r.c})
		time.Sleep(moment)
		for pages := 0; len(rest) > 0 && pages < len(keys); pages++ {
			rest = read(r.b, rest)
		}
		if !slices.Equal(got, keys) || len(rest) > 0 {
			r.Errorf("got %q and %d unread spans, want %q", got, len(rest), keys)
		}
	})
}
