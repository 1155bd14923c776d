package steward

import (
	"maps"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/replica"
)

const (
	// A range is hot if it has this many requests a second, and more than half
	// of what one member should serve of its ring.
	minHotRate = 500
	// Loads are trusted for a split by load or a merge only at these ages. A
	// new range's rate starts from nothing.
	hotFor   = 3 * time.Second
	smallFor = 8 * time.Second
	// Two ranges merge below this part of what would split them again.
	mergeDivisor = 4
	// Load is evened out only if it is uneven at two looks in a row.
	evenInterval = 5 * time.Second
)

// meter is what the steward knows of load.
type meter struct {
	loads  map[ring.Span]load
	pulses map[ring.NodeID]*replica.Pulse

	nextLook time.Duration
	uneven   bool // at the last look

	copied int64 // bytes, since the last rest
	pace   pace
}

// pace is how copying has gone since it began, or the throttle changed.
type pace struct {
	since time.Duration // 0 while nothing is being copied
	bytes int64
}

type load struct {
	replica.RangeLoad
	since, calm time.Duration // when it was first reported, and last not hot

	// At this epoch the span was a range with this primary. Looking that up
	// anew for each report would take most of a large cluster's step.
	epoch   uint64
	primary ring.NodeID
}

func (m *meter) loadOf(span ring.Span) ring.Load {
	l := m.loads[span]
	return ring.Load{Bytes: l.Bytes, Requests: l.Requests}
}

func (st *step) measure(r *Report) {
	if r.Pulse == nil {
		return
	}
	st.pulses[r.From.ID] = r.Pulse
	for _, reported := range r.Pulse.Ranges {
		span := ring.Span{Start: reported.Start, End: reported.End}
		l, known := st.loads[span]
		if l.epoch != st.topo.Epoch() || l.primary != r.From.ID {
			if rng, ok := st.rangeOf(span); !ok || rng.Primary() != r.From.ID {
				continue
			}
		}
		if l.RangeLoad, l.primary, l.epoch = reported, r.From.ID, st.topo.Epoch(); !known {
			l.since, l.calm = st.now, st.now
		}
		st.loads[span] = l
	}
}

// rangeOf returns the range that has exactly a span.
func (st *step) rangeOf(span ring.Span) (r ring.Range, ok bool) {
	if i := st.topo.Locate([]byte(span.Start)); i >= 0 {
		r = st.topo.Range(i)
		return r, r.Span == span
	}
	return r, false
}

// shape splits and merges ranges, and evens out load.
func (st *step) shape() {
	atRest := !st.Changed() && st.count(up) == len(st.Members())
	for _, table := range st.topo.Tables() {
		if from, _ := st.topo.RangesOf(table); table.SplitSize > 0 && st.topo.TableAt(from).ID == table.ID {
			if _, ok := st.Table(table.Name); ok {
				st.resize(table, atRest)
			}
		}
	}
	if st.now < st.nextLook {
		return
	}
	st.nextLook = st.now + evenInterval
	st.forget()
	if atRest && !st.Changed() && st.uneven {
		if st.uneven = false; st.Even() {
			st.reasons = append(st.reasons, "load is uneven")
		}
		return
	}
	look := st.topo.Edit()
	look.SetLoads(st.loadOf)
	st.uneven = atRest && look.Even()
}

// resize splits a ring's large and hot ranges, and merges its small, quiet ones.
func (st *step) resize(table ring.Table, mayMerge bool) {
	from, to := st.topo.RangesOf(table)
	var total float64
	for i := from; i < to; i++ {
		total += st.loads[st.topo.Range(i).Span].Requests
	}
	hot := max(minHotRate, total/float64(2*len(st.Members())))
	small := func(a, b ring.Range) bool {
		l, known := st.loads[a.Span]
		r, alsoKnown := st.loads[b.Span]
		return known && alsoKnown && !b.Pinned && st.now-max(l.since, r.since) >= smallFor &&
			l.Bytes+r.Bytes < table.SplitSize/mergeDivisor && l.Requests+r.Requests < hot/mergeDivisor
	}

	whole := table.Span()
	for i := locate(st.Draft, whole.Start); i < st.Len() && st.Range(i).Start < whole.End; i++ {
		r := st.Range(i)
		l, known := st.loads[r.Span]
		if !known {
			continue
		}
		if l.Requests < hot {
			l.calm = st.now
			st.loads[r.Span] = l
		}
		switch {
		case l.SizeCut != "":
			_ = st.done(st.Split(i, l.SizeCut, false), "a range of table %s is too large", table.Name) // a bad cut changes nothing
		case l.LoadCut != "" && st.now-l.calm >= hotFor:
			_ = st.done(st.Split(i, l.LoadCut, false), "a range of table %s is hot", table.Name)
		case mayMerge && r.End != whole.End && small(r, st.Range(i+1)):
			if r.Settled() && st.Range(i+1).Settled() && st.unite(i) { // else it is on its way, perhaps by an operator's order
				_ = st.done(nil, "two ranges of table %s are small", table.Name)
			} else {
				i++ // the next is spoken for
			}
		}
	}
}

// forget drops what is known of ranges and members that are no more.
func (st *step) forget() {
	maps.DeleteFunc(st.loads, func(span ring.Span, l load) bool {
		if l.epoch == st.topo.Epoch() {
			return false
		}
		_, ok := st.rangeOf(span)
		return !ok
	})
	maps.DeleteFunc(st.pulses, func(id ring.NodeID, _ *replica.Pulse) bool {
		m, ok := st.topo.Member(id)
		return !ok || m.Down
	})
}
