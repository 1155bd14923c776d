package ring

// emptyRange is what a range counts for besides its bytes, as a part of the mean.
// It lets ranges that hold nothing yet be spread by their number.
const emptyRange = 0.01

// weigh returns the bytes that each range counts for, and their sum.
func weigh(loads []Load) (sizes []float64, total float64) {
	for _, l := range loads {
		total += float64(l.Bytes)
	}
	extra := emptyRange * max(total, 1) / float64(len(loads))
	sizes = make([]float64, len(loads))
	for i, l := range loads {
		sizes[i] = float64(l.Bytes) + extra
	}
	return sizes, total + extra*float64(len(loads))
}

// sizesOf returns each range's part of its ring's bytes.
func sizesOf(loads []Load) []float64 {
	sizes, total := weigh(loads)
	for i := range sizes {
		sizes[i] /= total
	}
	return sizes
}

// joinWhole gives h whole arcs of the fullest nodes, up to its share. It takes
// none that would leave it as full as the donor was.
func (p *planner) joinWhole(h *holder) {
	if len(p.arcs) == 0 {
		p.divide(p.partitions, h)
		return
	}
	p.collect(h, func(d *donor) *arc {
		return d.draw(&d.tokens, &p.random, func(a *arc) bool {
			return h.owned+a.size/2 <= p.fair(h) && (h.owned+a.size)/h.weight < almostAll*d.load
		})
	})
}

// passOnWhole gives a to the lightest node whose zone costs no second move. On a
// Fixed ring, evenness comes first once all those have their share.
func (p *planner) passOnWhole(a *arc) {
	after := func(h *holder) float64 { return (h.owned + a.size) / h.weight }
	lightest, welcome := p.holders[0], (*holder)(nil)
	for _, h := range p.holders {
		if after(h) < after(lightest) {
			lightest = h
		}
		if (welcome == nil || after(h) < after(welcome)) && p.welcomes(a, h) {
			welcome = h
		}
	}
	if welcome == nil || p.strategy == Fixed && welcome.owned >= almostAll*p.fair(welcome) {
		welcome = lightest
	}
	a.give(welcome)
}
