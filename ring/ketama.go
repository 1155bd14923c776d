package ring

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	tokensPerWeight = 256

	// grain is the part of its fair share by which moving a whole arc may put a
	// node off. A smaller arc is never split for balance, and that bounds the
	// number of arcs under any churn. It leaves a margin below the promised 1%.
	grain = 0.007

	carveSteps = 64 // of bisection: the precision of a float64
)

// fraction returns the position i/n of the way round the ring; n/n wraps to 0.
func fraction(i, n int) uint64 {
	position, _ := bits.Div64(uint64(i%n), 0, uint64(n))
	return position
}

// A token gives the node with an index the positions that lead up to it.
type token struct {
	position uint64
	node     uint16
}

// hashTokens cuts a ring at tokens hashed from the nodes' names.
func hashTokens(nodes []Node) (lasts []uint64, owners []uint16) {
	var tokens []token
	for i, n := range nodes {
		// The number is hashed with the name. As xxh3's seed it would cancel out
		// against a short name's last byte, and "n10" would have the tokens of "n11".
		input := append(make([]byte, 4), n.Name...)
		for number := range uint32(tokensPerWeight * n.weight()) {
			binary.BigEndian.PutUint32(input, number)
			tokens = append(tokens, token{xxh3.Hash(input), uint16(i)})
		}
	}
	slices.SortFunc(tokens, func(a, b token) int {
		if a.position != b.position {
			return cmp.Compare(a.position, b.position)
		}
		return cmp.Compare(nodes[a.node].Name, nodes[b.node].Name) // not the list's order
	})
	return arcsUpTo(tokens)
}

// arcsUpTo returns the last position and the owner of each arc that sorted tokens make.
func arcsUpTo(tokens []token) (lasts []uint64, owners []uint16) {
	tokens = append(tokens, token{math.MaxUint64, tokens[0].node})
	lasts, owners = make([]uint64, len(tokens)), make([]uint16, len(tokens))
	for i, t := range tokens {
		lasts[i], owners[i] = t.position, t.node
	}
	return lasts, owners
}

func (p *planner) joinKetama(h *holder) {
	tokens := tokensPerWeight * int(h.weight)
	switch missing := tokensPerWeight*int(p.weight) - len(p.arcs); {
	case len(p.arcs) == 0:
		p.divide(tokens, h)
	case missing > tokens/2:
		p.carve(h, tokens)
	default: // those who left have left arcs enough
		p.collect(h, func(d *donor) *arc { return p.smallToken(d, h) })
	}
}

// carve cuts a new token for h off each of count arcs: the largest arcs of the
// fullest nodes, by so much that those nodes end up level.
func (p *planner) carve(h *holder, count int) {
	need := p.fair(h)
	marked, capacity := p.mark(h, count)
	gift := func(i int, level float64) float64 {
		return min(max(marked[i].owned-level*marked[i].weight, 0), capacity[i])
	}
	level := bisect(carveSteps, func(level float64) bool {
		sum := 0.0
		for i := range marked {
			sum += gift(i, level)
		}
		return sum > need
	})
	for i, d := range marked {
		part := gift(i, level) / capacity[i]
		for _, a := range d.tokens[:d.seen] {
			p.split(a, part).give(h)
		}
	}
}

// mark picks the arcs for carve: count of them, or more if those are too small
// to make up h's share. They are the first d.seen tokens of each donor returned,
// and capacity has their total size.
func (p *planner) mark(h *holder, count int) (marked []*donor, capacity []float64) {
	each, total := p.fair(h)/float64(count), 0.0
	for q := p.donorsTo(h, (*holder).ownedLoad); len(q) > 0 && (count > 0 || total < p.fair(h)); {
		d := q.pop()
		if d.seen == 0 {
			slices.SortFunc(d.tokens, largestFirst)
		}
		if d.seen == len(d.tokens) || d.tokens[d.seen].first == d.tokens[d.seen].last {
			continue
		}
		if d.seen == 0 {
			marked = append(marked, d)
		}
		size := d.tokens[d.seen].size
		d.seen++
		count--
		total += size
		q.push(d, d.load-min(each, size)/d.weight)
	}
	capacity = make([]float64, len(marked))
	for i, d := range marked {
		for _, a := range d.tokens[:d.seen] {
			capacity[i] += a.size
		}
	}
	return marked, capacity
}

// smallToken takes from d a token that is within the grain for both d and h,
// splitting a larger one only if d has none.
func (p *planner) smallToken(d *donor, h *holder) *arc {
	limit := grain * min(p.fair(d.holder), p.fair(h))
	small := func(a *arc) bool { return a.size <= limit }
	if a := d.draw(&d.tokens, &p.random, small); a != nil || len(d.tokens) == 0 {
		return a
	}
	a := slices.MinFunc(d.tokens, largestFirst)
	end := p.split(a, min(limit/a.size, 0.5))
	if small(a) { // worth another look
		d.seen--
		i := slices.Index(d.tokens, a)
		d.tokens[i], d.tokens[d.seen] = d.tokens[d.seen], a
	}
	return end
}

// bequeath gives a leaver's tokens, largest first, to the lightest nodes.
func (p *planner) bequeath(leaver *holder) {
	slices.SortFunc(leaver.tokens, largestFirst)
	for _, a := range leaver.tokens {
		if p.strategy.movesWhole() {
			p.passOnWhole(a)
		} else {
			p.passOn(a)
		}
	}
}

// passOn gives a to the lightest node with room for it, in halves if none has.
// A node whose zone would cost a second move is the last resort.
func (p *planner) passOn(a *arc) {
	size := a.size
	after := func(h *holder) float64 { return (h.owned + size) / h.weight }
	limit := (1 + grain) / p.weight
	lightest, welcome := p.holders[0], (*holder)(nil)
	for _, h := range p.holders {
		load := after(h)
		if load < after(lightest) {
			lightest = h
		}
		if load <= limit && (welcome == nil || load < after(welcome)) && p.welcomes(a, h) {
			welcome = h
		}
	}
	switch {
	case welcome != nil:
		a.give(welcome)
	case after(lightest) <= limit || p.strategy == Jump:
		a.give(lightest)
	default:
		end := p.split(a, 0.5)
		p.passOn(a)
		p.passOn(end)
	}
}
