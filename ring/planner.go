package ring

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A planner decides who should hold what as nodes join and leave, for a Ring and
// a Draft alike. The strategy picks each arc's owner (ketama.go, jump.go,
// whole.go), and the other copies follow from the owners (backups.go).
type planner struct {
	strategy   Strategy
	replicas   int
	partitions int       // how many arcs the first node gets, where arcs move whole
	sizes      []float64 // for load: each arc's part of the bytes, where that counts rather than its width
	arcs       []*arc    // new ones go at the end
	inOrder    int       // how many of the first arcs are in order
	holders    []*holder // the placed nodes
	buckets    []*holder // of a jump ring; nil where vacant
	weight     float64   // of all holders
	zones      map[string]int
	lastZone   int
	rule       rule     // what every home must satisfy now
	swept      rule     // the rule that every home was last checked against
	random     rand.PCG // seeded from the ring, so that the same history gives the same ring
}

func newPlanner(s Strategy, replicas int) *planner {
	return &planner{strategy: s, replicas: replicas, zones: map[string]int{}}
}

// load starts the planner from an existing ring of count arcs. arcAt gives the
// last position and the home of each, in order.
func (p *planner) load(count int, buckets []NodeID, node func(NodeID) Node, arcAt func(int) (uint64, []NodeID)) {
	byID := map[NodeID]*holder{0: nil}
	holderOf := func(id NodeID) *holder {
		h, ok := byID[id]
		if !ok {
			h = p.enrol(id, node(id))
			byID[id] = h
		}
		return h
	}
	for _, id := range buckets {
		p.buckets = append(p.buckets, holderOf(id))
	}

	room := p.replicas + 1 // a new owner arrives before the spare copy goes
	arcs, homes := make([]arc, count), make([]*holder, count*room)
	p.arcs, p.inOrder = make([]*arc, 0, count+tokensPerWeight), count
	first := uint64(0)
	for i := range arcs {
		last, home := arcAt(i)
		a := &arcs[i]
		*a = arc{first: first, last: last, size: share(first, last), home: homes[i*room:][:0:room]}
		if p.sizes != nil {
			a.size = p.sizes[i]
		}
		for _, id := range home {
			a.add(holderOf(id))
		}
		p.arcs = append(p.arcs, a)
		first = last + 1
	}
}

func (p *planner) enrol(id NodeID, n Node) *holder {
	zone, known := p.zones[n.Zone]
	if !known || n.Zone == "" {
		p.lastZone++
		zone, p.zones[n.Zone] = p.lastZone, p.lastZone
	}
	h := &holder{id: id, weight: float64(n.weight()), zone: zone}
	p.holders = append(p.holders, h)
	p.weight += h.weight
	return h
}

func (p *planner) indexOf(id NodeID) int {
	return slices.IndexFunc(p.holders, func(h *holder) bool { return h.id == id })
}

func (p *planner) has(id NodeID) bool { return p.indexOf(id) >= 0 }

// fair returns the part of the ring that h should own.
func (p *planner) fair(h *holder) float64 { return h.weight / p.weight }

// join places a new node. The keys that change owner all go to it.
func (p *planner) join(id NodeID, n Node) {
	h := p.enrol(id, n)
	p.begin()
	switch {
	case p.strategy.movesWhole():
		p.joinWhole(h)
	case p.strategy == Jump:
		p.joinJump(h)
	default:
		p.joinKetama(h)
	}
	p.repair(h.tokens)
	p.takeBackups(h, 1)
	p.level()
}

// leave shares out what a node holds, unless it is the last.
func (p *planner) leave(id NodeID) {
	i := p.indexOf(id)
	if i < 0 || len(p.holders) == 1 {
		return
	}
	h := p.holders[i]
	p.holders = slices.Delete(p.holders, i, i+1)
	p.weight -= h.weight
	p.vacate(h)
	p.begin()
	p.bequeath(h)

	var short []*arc
	for _, a := range p.arcs {
		if at := slices.Index(a.home, h); at >= 0 {
			a.drop(at)
			short = append(short, a)
		}
	}
	slices.SortFunc(short, largestFirst) // the small ones then even out what is left
	p.repair(short)
	p.level()
}

// setReplicas adds backups on the lightest nodes, or drops those of the fullest.
func (p *planner) setReplicas(n int) {
	p.replicas = n
	p.begin()
	// In order of position, one owner's arcs would come in runs, and the last
	// runs would leave too little choice.
	arcs := slices.Clone(p.arcs)
	rand.New(&p.random).Shuffle(len(arcs), func(i, j int) { arcs[i], arcs[j] = arcs[j], arcs[i] })
	slices.SortStableFunc(arcs, func(a, b *arc) int { return cmp.Compare(math.Ilogb(b.size), math.Ilogb(a.size)) })
	p.repair(arcs)
}

// begin prepares for a change, once the holders are those that will remain.
func (p *planner) begin() {
	p.random.Seed(uint64(len(p.arcs)), uint64(len(p.holders)))
	zones := map[int]bool{}
	for _, h := range p.holders {
		zones[h.zone] = true
	}
	copies := min(p.replicas, len(p.holders))
	p.rule = rule{copies: copies, zones: min(copies, len(zones))}
}

// divide cuts an empty ring into count equal arcs, all h's.
func (p *planner) divide(count int, h *holder) {
	for i := range count {
		a := &arc{first: fraction(i, count), last: fraction(i+1, count) - 1}
		a.size = share(a.first, a.last)
		a.add(h)
		p.arcs = append(p.arcs, a)
	}
	p.inOrder = count
}

// split cuts off and returns the end of a, the given part of it, with the same
// home. The new arc is not among its owner's tokens: the caller passes it on.
// An arc of one position cannot be split.
func (p *planner) split(a *arc, part float64) *arc {
	width := a.last - a.first // one less than its positions
	taken := min(uint64(float64(width)*min(part, almostAll)), width-1)
	end := &arc{first: a.last - taken, last: a.last, home: slices.Clone(a.home)}
	a.last = end.first - 1
	a.size, end.size = share(a.first, a.last), share(end.first, end.last)
	for _, h := range a.home[1:] {
		h.backups = append(h.backups, end)
	}
	p.arcs = append(p.arcs, end)
	return end
}

// almostAll is 1, less more than the rounding that sums of shares gather.
const almostAll = 1 - 1.0/(1<<32)

// sorted returns the arcs in order of position.
func (p *planner) sorted() []*arc {
	old, cut := p.arcs[:p.inOrder], p.arcs[p.inOrder:]
	slices.SortFunc(cut, func(a, b *arc) int { return cmp.Compare(a.first, b.first) })
	all := make([]*arc, 0, len(p.arcs))
	for _, a := range cut {
		for len(old) > 0 && old[0].first < a.first {
			all, old = append(all, old[0]), old[1:]
		}
		all = append(all, a)
	}
	return append(all, old...)
}

// bisect returns about the least level from 0 to 1 that is not too low.
func bisect(steps int, tooLow func(level float64) bool) float64 {
	low, high := 0.0, 1.0
	for range steps {
		if level := (low + high) / 2; tooLow(level) {
			low = level
		} else {
			high = level
		}
	}
	return high
}
