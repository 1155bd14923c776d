package steward

import (
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
)

// A restarted node may be on a restored snapshot of its folder, and lack writes
// that it acknowledged. It neither leads nor acknowledges until its start is
// recorded, and the step that records it compares its copies with the others.
// Of two in-sync copies the one that has come further has all that the other
// has, so dropping the other is always safe, whatever made them differ.

// Progress says how far a member's in-sync copies have come. It is nil for a
// member that is too old to say.
type Progress map[ring.Span]ring.Version

// Fellows returns the members whose [Report.Progress] is needed: if the report
// is of a restart, those with which its sender shares an in-sync list, and itself.
func (r *Report) Fellows(t *ring.Topology) (ids []ring.NodeID) {
	if m, known := t.Member(r.From.ID); !known || r.From.Boot <= m.Boot || r.Wish == Rest {
		return nil
	}
	for _, rng := range t.Ranges() {
		if shared(rng, r.From.ID) {
			ids = append(ids, rng.InSync...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (r *Report) unheard(id ring.NodeID) bool {
	_, answered := r.Progress[id]
	return !answered
}

func shared(r ring.Range, id ring.NodeID) bool {
	return len(r.InSync) > 1 && slices.Contains(r.InSync, id)
}

// laggards returns, by range, the copies that have come less far than the
// restarted node's, and that one if another has come further. It reports false
// if the ranges have changed since their copies were asked.
func (st *step) laggards(r *Report) (behind map[int][]ring.NodeID, ok bool) {
	behind = map[int][]ring.NodeID{}
	for i := range st.Len() {
		rng := st.Range(i)
		if !shared(rng, r.From.ID) {
			continue
		}
		own, known := r.Progress[r.From.ID][rng.Span]
		for _, id := range rng.InSync {
			latest, said := r.Progress[id][rng.Span]
			switch m, _ := st.Member(id); {
			case !said && (r.Progress[id] != nil || r.unheard(id) && !m.Down):
				return nil, false
			case !said || !known:
			case latest.Compare(own) < 0:
				behind[i] = append(behind[i], id)
			case latest.Compare(own) > 0 && !slices.Contains(behind[i], r.From.ID):
				behind[i] = append(behind[i], r.From.ID)
			}
		}
	}
	return behind, true
}

// restart records a start, unless its report has to be made again.
func (st *step) restart(m ring.Member, r *Report) (_ ring.Member, ok bool) {
	behind, ok := st.laggards(r)
	if !ok {
		return m, false
	}
	now := r.From
	replace := m.Phase != ring.Leaving && (m.Weight != now.Weight || m.Zone != now.Zone)
	for i := range st.Len() {
		rng := st.Range(i)
		if ids := behind[i]; ids != nil {
			// Those that are down go now, or what is left would await them as if it had been compared with none.
			st.SetReplicas(i, slices.DeleteFunc(without(rng.InSync, ids...), r.unheard), slices.Concat(rng.Learners, ids))
		}
		// It has forgotten what it had under way, and may have lost what it was taught.
		if rng.Primary() == m.ID || slices.Contains(rng.Learners, m.ID) {
			st.Renew(i)
		}
	}
	if replace {
		st.Unplace(m.ID)
	}
	m.Node, m.Boot, m.Down = now.Node, now.Boot, false
	if st.SetMember(m); replace {
		st.Place(m.ID)
	}
	st.because(m, "has restarted")
	if len(behind) > 0 {
		st.because(m, fmt.Sprintf("differs from other copies in %d ranges, where the most advanced stands", len(behind)))
	}
	return m, true
}

// Restarted tells the steward when its own node started again, perhaps with all the others.
func (s *Steward) Restarted(at time.Duration) { s.restarted = &at }

// Reuniting reports whether the whole cluster may still be starting.
func (s *Steward) Reuniting(t *ring.Topology, now time.Duration) bool {
	return s.restarted != nil && now-*s.restarted < t.Settings().Grace
}

// awaitsWitness reports whether a range is to wait for a second copy before it
// goes on with its only live one, which may have been compared with none.
// One copy is too few for its writes in any case.
func (st *step) awaitsWitness(i int, live []ring.NodeID) bool {
	return len(live) == 1 && st.Floor(i) > 1 && st.Reuniting(st.topo, st.now) &&
		slices.ContainsFunc(st.Range(i).InSync, func(id ring.NodeID) bool {
			m, _ := st.Member(id)
			return m.Down && m.Phase != ring.Leaving
		})
}
