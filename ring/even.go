package ring

import (
	"cmp"
	"slices"
)

// Loads are judged as multiples of a member's share. The gap between tolerated
// and aim is the damping: noise has to cross it before anything moves again.
const (
	tolerated  = 1.25 // above this a member is relieved
	nearEnough = 1.2  // below this, no move is worth copying for requests or overshooting
	sideEffect = 1.15 // how high a move for one measure may push the other
	aim        = 1.1
	overshoot  = 1.05 // below this, more has moved than was needed

	leastGain = 0.05 // the part of its load that a member must shed, or it keeps it all

	worthBytes    = 16 << 20 // a smaller excess is left alone
	worthRequests = 200      // a second
)

// Even relieves members that store, or serve as primary, over 1.25 times their
// share of a ring's load as given to SetLoads, by editing Home until they have
// about 1.1. It leaves alone Jump rings, rings with a range on the move, and an
// excess under 16 MiB or 200 requests a second. On Ordered and Dynamic rings one
// range's worth of bytes is enough, and where there is no load to speak of it
// evens the number of ranges. It reports whether it changed anything.
func (d *Draft) Even() (changed bool) {
	d.flush()
	for ring, head := range d.header.rings {
		s := &d.sketches[ring]
		if head.Strategy == Jump || d.loads == nil && !head.Strategy.splits() || !s.every(Range.Settled) {
			continue
		}
		loads := d.measure(s)
		bytes, requests := newGauges(loads, head.Strategy)
		if bytes.total < bytes.worth && requests.total < requests.worth {
			continue
		}
		e := evener{planner: d.loadPlanner(ring, loads), bytes: bytes, requests: requests}
		if e.even(d.roster) && s.adopt(e.planner, head.Ring, d.header.epoch) {
			changed, d.changed = true, true
		}
	}
	return changed
}

// A gauge is one measure of load on a ring.
type gauge struct {
	amounts      []float64 // by arc
	total, worth float64
	nominal      bool // it counts ranges, for want of a measurement
	load, fair   map[*holder]float64
}

func newGauges(loads []Load, s Strategy) (bytes, requests *gauge) {
	bytes, requests = &gauge{worth: worthBytes}, &gauge{worth: worthRequests}
	bytes.amounts, bytes.total = weigh(loads)
	requests.amounts = make([]float64, len(loads))
	for i, l := range loads {
		requests.amounts[i] = l.Requests
		requests.total += l.Requests
	}
	if count := float64(len(loads)); s.splits() {
		bytes.worth = min(worthBytes, almostAll*bytes.total/count)
		if requests.total < worthRequests {
			requests = &gauge{amounts: slices.Repeat([]float64{1}, len(loads)), total: count, worth: almostAll, nominal: true}
		}
	}
	return bytes, requests
}

func (g *gauge) ratio(h *holder, extra float64) float64 { return (g.load[h] + extra) / g.fair[h] }

// bears reports whether h can take on arc i for another gauge's sake.
func (g *gauge) bears(h *holder, i int) bool {
	after := g.load[h] + g.amounts[i]
	return g.nominal || g.amounts[i] == 0 || after <= sideEffect*g.fair[h] || after-g.fair[h] <= g.worth/2
}

// improves reports whether handing arc i over makes things clearly more even.
func (g *gauge) improves(i int, from, to *holder) bool {
	return g.ratio(to, g.amounts[i]) <= max(aim, g.ratio(from, 0)/aim)
}

// An evener moves a ring's load off the members that have too much. It edits the
// planner's homes, and keeps its own accounts rather than the planner's.
type evener struct {
	*planner
	bytes, requests *gauge
	takers          []*holder
	held            map[*holder][]int // the arcs that each holds, and some that it no longer does
	moves           []move            // of the member being relieved
}

// A move hands a member's part in an arc to another: its copy, or if the other
// has one too, the primary's role.
type move struct {
	arc      int
	from, to *holder
}

func (e *evener) even(members roster) (moved bool) {
	e.begin()
	e.held = map[*holder][]int{}
	for _, g := range []*gauge{e.bytes, e.requests} {
		g.load, g.fair = map[*holder]float64{}, map[*holder]float64{}
	}
	for i, a := range e.arcs {
		e.requests.load[a.owner()] += e.requests.amounts[i]
		for _, h := range a.home {
			e.bytes.load[h] += e.bytes.amounts[i]
			e.held[h] = append(e.held[h], i)
		}
	}
	stored := e.fairStored()
	for _, h := range e.holders {
		e.bytes.fair[h], e.requests.fair[h] = stored(h)*e.bytes.total, e.fair(h)*e.requests.total
		if m, ok := members.member(h.id); ok && !m.Down && m.Phase != Leaving {
			e.takers = append(e.takers, h)
		}
	}

	// Relieving one member may load another, or make room; the bound is a safeguard.
	const maxPasses = 16
	for range maxPasses {
		bytes, requests := e.relieveAll(e.bytes), e.relieveAll(e.requests)
		if !bytes && !requests {
			break
		}
		moved = true
	}
	return moved
}

func (e *evener) relieveAll(g *gauge) (moved bool) {
	if g.total < g.worth {
		return false
	}
	fullest := slices.SortedStableFunc(slices.Values(e.holders), func(a, b *holder) int {
		return cmp.Compare(g.ratio(b, 0), g.ratio(a, 0))
	})
	for _, h := range fullest {
		if g.ratio(h, 0) > tolerated && e.relieve(g, h) {
			moved = true
		}
	}
	return moved
}

// relieve brings h's load down if it is too high, and reports whether it did.
func (e *evener) relieve(g *gauge, h *holder) bool {
	arcs := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(e.held[h]))), func(i int) bool {
		at := slices.Index(e.arcs[i].home, h)
		return at < 0 || at > 0 && g == e.requests
	})
	if len(arcs) == 0 {
		return false
	}
	slices.SortStableFunc(arcs, func(a, b int) int { return cmp.Compare(g.amounts[b], g.amounts[a]) })
	// A range that is above a share by itself would be so anywhere.
	due, before := max(g.fair[h], g.amounts[arcs[0]]), g.load[h]
	if before <= tolerated*due || before-due < g.worth {
		return false
	}

	e.moves = e.moves[:0]
	if g == e.bytes {
		e.shed(g, h, due, arcs, e.copyTaker)
	} else if arcs = e.shed(g, h, due, arcs, e.roleTaker); !g.nominal && g.load[h] > nearEnough*due {
		perByte := func(i int) float64 { return g.amounts[i] / e.bytes.amounts[i] }
		slices.SortStableFunc(arcs, func(a, b int) int { return cmp.Compare(perByte(b), perByte(a)) })
		e.shed(g, h, due, arcs, e.copyTaker)
	}
	if g.load[h] <= (1-leastGain)*before {
		return true
	}
	for _, m := range slices.Backward(e.moves) {
		e.apply(move{m.arc, m.to, m.from})
	}
	return false
}

// shed hands over h's arcs, in the order given, until its load is near what is
// due. If they are too large for that, the smallest do. It returns those left.
func (e *evener) shed(g *gauge, h *holder, due float64, arcs []int, taker func(*gauge, int, *holder) *holder) []int {
	count := float64(len(arcs))
	give := func(i int) bool {
		if g.amounts[i]*count < g.load[h]-aim*due { // any number like it would not be enough
			return false
		}
		to := taker(g, i, h)
		if to != nil {
			e.moves = append(e.moves, move{i, h, to})
			e.apply(move{i, h, to})
		}
		return to != nil
	}
	arcs = slices.DeleteFunc(arcs, func(i int) bool {
		return g.load[h] > aim*due && g.load[h]-g.amounts[i] >= overshoot*due && give(i)
	})
	slices.SortStableFunc(arcs, func(a, b int) int { return cmp.Compare(g.amounts[a], g.amounts[b]) })
	return slices.DeleteFunc(arcs, func(i int) bool { return g.load[h] > nearEnough*due && give(i) })
}

// roleTaker returns the backup that should become arc i's primary, if any.
func (e *evener) roleTaker(g *gauge, i int, from *holder) *holder {
	return e.lightest(g, i, from, e.arcs[i].home[1:], func(h *holder) bool { return slices.Contains(e.takers, h) })
}

// copyTaker returns the member that should have from's copy of arc i, if any.
func (e *evener) copyTaker(g *gauge, i int, from *holder) *holder {
	a := e.arcs[i]
	return e.lightest(g, i, from, e.takers, func(h *holder) bool {
		if slices.Contains(a.home, h) || !e.keepsZones(a, from, h) {
			return false
		}
		if g == e.requests {
			return e.bytes.bears(h, i)
		}
		return a.owner() != from || e.requests.bears(h, i)
	})
}

func (*evener) lightest(g *gauge, i int, from *holder, among []*holder, suits func(*holder) bool) (best *holder) {
	for _, h := range among {
		if (best == nil || g.ratio(h, g.amounts[i]) < g.ratio(best, g.amounts[i])) && g.improves(i, from, h) && suits(h) {
			best = h
		}
	}
	return best
}

// apply makes a move. The same move the other way round undoes it.
func (e *evener) apply(m move) {
	home := e.arcs[m.arc].home
	at := slices.Index(home, m.from)
	if other := slices.Index(home, m.to); other >= 0 {
		home[other] = m.from
	} else {
		e.bytes.load[m.from] -= e.bytes.amounts[m.arc]
		e.bytes.load[m.to] += e.bytes.amounts[m.arc]
		e.held[m.to] = append(e.held[m.to], m.arc)
	}
	if home[at] = m.to; at == 0 {
		e.requests.load[m.from] -= e.requests.amounts[m.arc]
		e.requests.load[m.to] += e.requests.amounts[m.arc]
	}
}
