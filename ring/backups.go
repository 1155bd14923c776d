package ring

import "slices"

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

// takeBackups moves backups to the joiner h, each from whoever stores most by
// then, until it stores as much as those that the zones let it take from.
func (p *planner) takeBackups(h *holder) {
	if p.rule.copies == 1 {
		return
	}
	for q := p.donorsTo(h, (*holder).storedLoad); len(q) > 0; {
		d := q.pop()
		if d.load <= h.storedLoad() {
			return
		}
		a := d.draw(&d.backups, &p.random, func(a *arc) bool { return p.canReplace(a, d.holder, h) })
		if a != nil {
			a.drop(slices.Index(a.home, d.holder))
			a.add(h)
			q.push(d, d.storedLoad())
		}
	}
}

// canReplace reports whether old backs up a, and h in its place would keep the
// rule and be no fuller than old is now.
func (p *planner) canReplace(a *arc, old, h *holder) bool {
	if slices.Index(a.home, old) < 1 || slices.Contains(a.home, h) || (h.stored+a.size())/h.weight > old.storedLoad() {
		return false
	}
	losesZone := old.zone != h.zone && inZone(a.home, old.zone) == 1 && inZone(a.home, h.zone) > 0
	return !losesZone || zonesOf(a.home) > p.rule.zones
}
