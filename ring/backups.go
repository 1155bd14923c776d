package ring

import (
	"cmp"
	"math"
	"slices"
)

// storedSlack is how many times as much as another a node may store before
// copies move for no other reason than that.
const storedSlack = 1.03

// A rule is how many copies every arc has, and in at least how many zones.
type rule struct{ copies, zones int }

func inZone(home []*holder, zone int) (count int) {
	for _, h := range home {
		if h.zone == zone {
			count++
		}
	}
	return count
}

func zonesOf(home []*holder) (count int) {
	for i, h := range home {
		if inZone(home[:i], h.zone) == 0 {
			count++
		}
	}
	return count
}

// repair makes the homes of the changed arcs satisfy the rule, and those of all
// others too if the rule is new.
func (p *planner) repair(changed []*arc) {
	for _, a := range changed {
		p.repairHome(a)
	}
	if p.swept != p.rule {
		p.swept = p.rule
		for _, a := range p.arcs {
			p.repairHome(a)
		}
	}
}

func (p *planner) repairHome(a *arc) {
	for len(a.home) > p.rule.copies {
		a.drop(a.spare())
	}
	for len(a.home) < p.rule.copies {
		a.add(p.recruit(a))
	}
	for zonesOf(a.home) < p.rule.zones {
		a.drop(a.spare())
		a.add(p.recruit(a))
	}
}

// spare returns the index of the backup that a can best do without: the fullest
// of those that share a zone with another copy, or else the fullest.
func (a *arc) spare() int {
	best, bestShares := 0, false
	for i := 1; i < len(a.home); i++ {
		shares := inZone(a.home, a.home[i].zone) > 1
		fuller := a.home[i].storedLoad() > a.home[best].storedLoad()
		if best == 0 || shares && !bestShares || shares == bestShares && fuller {
			best, bestShares = i, shares
		}
	}
	return best
}

// recruit returns the lightest node that can be a's next backup.
func (p *planner) recruit(a *arc) *holder {
	needsZone := zonesOf(a.home) < p.rule.zones
	var best *holder
	for _, h := range p.holders {
		if best != nil && h.storedLoad() >= best.storedLoad() {
			continue
		}
		if !slices.Contains(a.home, h) && (!needsZone || inZone(a.home, h.zone) == 0) {
			best = h
		}
	}
	return best
}

// welcomes reports whether h can take over from a's owner, which is leaving,
// without pushing out a backup in its own zone.
func (p *planner) welcomes(a *arc, h *holder) bool {
	backups := a.home[1:]
	return inZone(backups, h.zone) == 0 || slices.Contains(backups, h) || zonesOf(backups) >= p.rule.zones
}

// takeBackups moves backups to h, each from whoever stores most by then, until
// none that it can take from stores over slack times as much. It reports
// whether any moved.
func (p *planner) takeBackups(h *holder, slack float64) (moved bool) {
	if p.rule.copies == 1 {
		return false
	}
	room := math.Inf(1)
	if p.strategy.splits() { // the donors may be far from level: h takes its share, not theirs
		room = p.fairStored()(h)
	}
	confined := p.rule.zones == p.rule.copies && p.zoneStores(h.zone) > almostAll
	for q := p.donorsTo(h, (*holder).storedLoad); len(q) > 0; {
		d := q.pop()
		if d.load <= slack*h.storedLoad() {
			break
		}
		if confined && d.zone != h.zone { // h's zone has its copy of everything: spare the search
			continue
		}
		a := d.draw(&d.backups, &p.random, func(a *arc) bool { return h.stored+a.size/2 <= room && p.canReplace(a, d.holder, h) })
		if a != nil {
			a.drop(slices.Index(a.home, d.holder))
			a.add(h)
			q.push(d, d.storedLoad())
			moved = true
		}
	}
	return moved
}

func (p *planner) zoneStores(zone int) (stored float64) {
	for _, h := range p.holders {
		if h.zone == zone {
			stored += h.stored
		}
	}
	return stored
}

// fairStored returns the part of the ring that each node would store if the
// copies went by weight as far as the rule allows: a node has at most one copy,
// and a zone at most one if zones are plenty, or else at least one.
func (p *planner) fairStored() func(*holder) float64 {
	zoneWeights := make([]float64, p.lastZone+1)
	for _, h := range p.holders {
		zoneWeights[h.zone] += h.weight
	}
	at := func(h *holder, level float64) float64 {
		oneCopy := 1 / zoneWeights[h.zone]
		if p.rule.zones == p.rule.copies {
			return h.weight * min(level, oneCopy)
		}
		return min(1, h.weight*max(level, oneCopy))
	}
	const steps = 48
	level := bisect(steps, func(level float64) bool {
		sum := 0.0
		for _, h := range p.holders {
			sum += at(h, level)
		}
		return sum < float64(p.rule.copies)
	})
	return func(h *holder) float64 { return at(h, level) }
}

// level moves backups between nodes that stay. That is needed only where a node
// or a zone is so heavy that it holds nearly everything, since then the copies
// that had to move anyway offer too little choice. Rings that split by size
// are uneven by nature, and are left to Even.
func (p *planner) level() {
	if p.strategy.splits() {
		return
	}
	byStored := func(a, b *holder) int { return cmp.Compare(a.storedLoad(), b.storedLoad()) }
	for moved := true; moved; {
		moved = false
		enough := slices.MaxFunc(p.holders, byStored).storedLoad() / storedSlack
		light := slices.DeleteFunc(slices.Clone(p.holders), func(h *holder) bool { return h.storedLoad() >= enough })
		slices.SortFunc(light, byStored)
		stuck := map[int]bool{} // zones whose lightest node could take nothing
		for _, h := range light {
			if stuck[h.zone] || h.stored > almostAll {
				continue
			}
			stuck[h.zone] = !p.takeBackups(h, storedSlack)
			moved = moved || !stuck[h.zone]
		}
	}
}

// canReplace reports whether old backs up a, and h in its place would keep the
// rule and be lighter than old is now.
func (p *planner) canReplace(a *arc, old, h *holder) bool {
	if slices.Index(a.home, old) < 1 || slices.Contains(a.home, h) || (h.stored+a.size)/h.weight >= almostAll*old.storedLoad() {
		return false
	}
	return p.keepsZones(a, old, h)
}

// keepsZones reports whether a would be in enough zones with h in old's place.
func (p *planner) keepsZones(a *arc, old, h *holder) bool {
	losesZone := old.zone != h.zone && inZone(a.home, old.zone) == 1 && inZone(a.home, h.zone) > 0
	return !losesZone || zonesOf(a.home) > p.rule.zones
}
