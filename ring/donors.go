package ring

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// A donor is a holder that a joiner takes from.
type donor struct {
	*holder
	load float64 // per unit of weight
	seen int     // how many of its arcs, at the front of their list, have been looked at
}

// donors is a queue of donors, sorted with the fullest last.
type donors []*donor

func byLoad(a, b *donor) int { return cmp.Compare(a.load, b.load) }

// donorsTo queues every holder but the joiner.
func (p *planner) donorsTo(joiner *holder, load func(*holder) float64) donors {
	all := make([]donor, len(p.holders))
	q := make(donors, 0, len(all))
	for i, h := range p.holders {
		if h != joiner {
			all[i] = donor{holder: h, load: load(h)}
			q = append(q, &all[i])
		}
	}
	slices.SortFunc(q, byLoad)
	return q
}

func (q *donors) pop() *donor {
	last := len(*q) - 1
	d := (*q)[last]
	*q = (*q)[:last]
	return d
}

func (q *donors) push(d *donor, load float64) {
	d.load = load
	i, _ := slices.BinarySearchFunc(*q, d, byLoad)
	*q = slices.Insert(*q, i, d)
}

// draw removes from one of the donor's lists, and returns, a random arc that
// suits; nil if none does. An arc that does not suit is not looked at again.
// Chance is what spreads each node's arcs over many partners.
func (d *donor) draw(list *[]*arc, random *rand.PCG, suits func(*arc) bool) *arc {
	for arcs := *list; d.seen < len(arcs); d.seen++ {
		i := d.seen + int(random.Uint64()%uint64(len(arcs)-d.seen))
		a, last := arcs[i], len(arcs)-1
		if suits(a) {
			arcs[i], *list = arcs[last], arcs[:last]
			return a
		}
		arcs[i], arcs[d.seen] = arcs[d.seen], a
	}
	return nil
}

// collect gives h arcs, each taken from whoever is fullest by then, until it has
// its share. take returns nil when a donor has no more to give.
func (p *planner) collect(h *holder, take func(*donor) *arc) {
	for q := p.donorsTo(h, (*holder).ownedLoad); len(q) > 0; {
		d := q.pop()
		a := take(d)
		if a == nil {
			continue
		}
		if h.owned+a.size/2 > p.fair(h) {
			d.tokens = append(d.tokens, a)
			return
		}
		a.give(h)
		q.push(d, d.ownedLoad())
	}
}
