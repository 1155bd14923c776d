package steward

import (
	"fmt"
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// grant acts on a report's wish and orders, or says why it never will.
func (st *step) grant(r *Report) (refusal string) {
	if refusal := st.obey(r); refusal != "" {
		return refusal
	}
	m, known := st.Member(r.From.ID)
	_, unreachable := r.Silent[r.From.ID]
	switch {
	case known && r.From.Boot < m.Boot:
		return OlderFolder(m)
	case r.Wish == Rest:
		return st.rest(m, known)
	case unreachable, !known && r.Wish == Leave:
		return ""
	case !known:
		return st.admit(r)
	}

	st.recordOf(m.ID).absentSince = st.now // it is in touch, so its grace period has not begun
	switch {
	case r.From.Boot > m.Boot:
		var recorded bool
		if m, recorded = st.restart(m, r); !recorded {
			return ""
		}
	case m.Down && st.mayReturn(m.ID):
		m.Down = false
		st.SetMember(m)
		st.because(m, "is back")
	}
	switch {
	case r.Wish == Leave && m.Phase != ring.Leaving:
		if st.count(func(o ring.Member) bool { return staying(o) && o.ID != m.ID }) == 0 {
			return fmt.Sprintf("%q is the last node that is up and staying, so nobody can take its rows", m.Name)
		}
		st.dismiss(m, "is leaving")
	case r.Wish == Serve && m.Phase == ring.Leaving && !m.Down && !replaced(st.Members(), m):
		m.Phase = ring.Joining
		st.SetMember(m)
		st.Place(m.ID)
		st.because(m, "takes its place again")
	}
	return ""
}

// OlderFolder is the refusal of a member whose folder lacks a start that the cluster has recorded.
func OlderFolder(m ring.Member) string {
	return fmt.Sprintf("the data folder of %q is older than the cluster has seen it, as a restored copy would be; start it with an empty folder", m.Name)
}

// rest takes a stopping node out of service, unless writes could not go on
// without it. Then it had better stay recorded as a copy.
func (st *step) rest(m ring.Member, known bool) (refusal string) {
	switch {
	case !known || m.Down:
	case st.count(up)-1 < Floor(st.topo):
		return "too few nodes are up to take over"
	default:
		m.Down = true
		st.SetMember(m)
		st.because(m, "is stopping")
	}
	return ""
}

// admit adds a new store. Under a known name it replaces the old one, once that is silent.
func (st *step) admit(r *Report) (refusal string) {
	m := ring.Member{Node: r.From.Node, ID: r.From.ID, Boot: r.From.Boot, Volatile: r.From.Volatile}
	if err := m.Validate(); err != nil || m.ID == 0 {
		return fmt.Sprintf("not a valid member: %v", err)
	}
	if _, err := trial(st.topo, func(d *ring.Draft) { d.SetMember(m) }); err != nil {
		return err.Error() // the cluster is full, say
	}
	predecessors := namesakes(st.Members(), m)
	for _, old := range predecessors {
		if _, probed := st.topo.Member(old.ID); !probed {
			return "" // it came in this very step
		}
		if !r.silent(old) {
			return fmt.Sprintf("the name %q is taken by the node at %s; choose another name, or stop that node", m.Name, old.Addr)
		}
	}
	st.SetMember(m)
	for _, old := range predecessors {
		if old.Phase != ring.Leaving {
			m.Phase = old.Phase // the write floor must not dip meanwhile
			st.SetMember(m)
			st.Inherit(old.ID, m.ID)
		}
		old.Down, old.Phase = true, ring.Leaving
		st.SetMember(old)
		st.because(old, "has a new store")
	}
	st.Place(m.ID)
	st.because(m, "joins")
	return ""
}

func (st *step) dismiss(m ring.Member, why string) {
	m.Phase = ring.Leaving
	st.SetMember(m)
	st.Unplace(m.ID)
	st.because(m, why)
}

func (st *step) obey(r *Report) (refusal string) {
	if r.Order != nil {
		if err := st.command(r.Order); err != nil {
			return err.Error()
		}
	}
	for _, id := range r.Evict {
		m, ok := st.Member(id)
		if !ok || !r.silent(m) {
			continue
		}
		if st.irreplaceable(m) {
			return fmt.Sprintf("%q is down, and has the last copy of some rows; restart it, or give them up with `demo-node recover`", m.Name)
		}
		if m.Phase != ring.Leaving {
			st.dismiss(m, "is given up by the operator")
		}
	}
	var lost []ring.NodeID
	for _, id := range r.Abandon {
		if m, ok := st.Member(id); ok && r.silent(m) {
			lost = append(lost, id)
			st.because(m, "is given up, with the rows that only it had")
		}
	}
	Abandon(st.Draft, lost)
	return ""
}

// irreplaceable reports whether some range has no in-sync copy that is up, and waits for m.
func (st *step) irreplaceable(m ring.Member) bool {
	for i := range st.Len() {
		if r := st.Range(i); slices.Contains(r.InSync, m.ID) && len(st.live(r.InSync)) == 0 && !st.isCache(i, m) {
			return true
		}
	}
	return false
}

func (st *step) isCache(i int, last ring.Member) bool {
	return last.Volatile && st.TableAt(i).Replicas == 1
}

// Abandon gives members up. A range with no other in-sync copy starts again
// from what a learner, or its new primary, happens to have.
func Abandon(d *ring.Draft, lost []ring.NodeID) {
	if len(lost) == 0 {
		return
	}
	for _, id := range lost {
		m, _ := d.Member(id)
		m.Down, m.Phase = true, ring.Leaving
		d.SetMember(m)
		d.Unplace(id)
	}
	for i := range d.Len() {
		r := d.Range(i)
		inSync := without(r.InSync, lost...)
		if heirs := without(slices.Concat(r.Learners, r.Home), lost...); len(inSync) == 0 {
			inSync = heirs[:min(1, len(heirs))]
		}
		d.SetReplicas(i, inSync, without(r.Learners, slices.Concat(lost, inSync)...))
	}
}

// trial returns what an edit would make of t.
func trial(t *ring.Topology, edit func(*ring.Draft)) (*ring.Topology, error) {
	d := t.Edit()
	edit(d)
	return d.Done()
}
