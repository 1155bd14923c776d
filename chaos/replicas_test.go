package chaos

import (
	"errors"
	"testing"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
)

// topology has voters a, b and c, with ids 1 to 3, in sync for every range, and
// a member d that holds nothing. Then edit changes it.
func topology(t *testing.T, edit func(*ring.Draft)) *ring.Topology {
	t.Helper()
	member := func(id ring.NodeID) ring.Member {
		name := string(rune('a' + id - 1))
		return ring.Member{Node: ring.Node{Name: name, Addr: name + ":1"}, ID: id, Phase: ring.Active, Voter: id <= 3}
	}
	founded, err := ring.Found(1, member(1), ring.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	d := founded.Edit()
	for id := ring.NodeID(2); id <= 4; id++ {
		d.SetMember(member(id))
	}
	for i := range d.Len() {
		d.SetReplicas(i, []ring.NodeID{1, 2, 3}, nil)
	}
	edit(d)
	topo, err := d.Done()
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func TestCompareReplicas(t *testing.T) {
	topo := topology(t, func(*ring.Draft) {})
	digest := admin.Digest{Span: topo.Range(7).Span, Rows: 2, Sum: 99}
	for name, tc := range map[string]struct {
		node  ring.NodeID
		wrong func(*admin.Holdings)
		want  error
	}{
		"all is well":           {2, func(*admin.Holdings) {}, nil},
		"another value":         {3, func(h *admin.Holdings) { h.Ranges[0].Sum++ }, ErrDiverged},
		"one more row":          {2, func(h *admin.Holdings) { h.Ranges[0].Rows++ }, ErrDiverged},
		"an empty backup":       {2, func(h *admin.Holdings) { h.Ranges = nil }, ErrDiverged},
		"an empty primary":      {1, func(h *admin.Holdings) { h.Ranges = nil }, ErrDiverged},
		"another store":         {3, func(h *admin.Holdings) { h.ID = 9 }, ErrDiverged},
		"rows outside":          {1, func(h *admin.Holdings) { h.Stray = 1 }, ErrStray},
		"a range it never lost": {4, func(h *admin.Holdings) { h.Ranges = []admin.Digest{digest} }, ErrStray},
		"behind":                {4, func(h *admin.Holdings) { h.Epoch-- }, ErrNotSettled},
	} {
		held := map[ring.NodeID]admin.Holdings{}
		for _, m := range topo.Members() {
			h := admin.Holdings{Name: m.Name, ID: m.ID, Epoch: topo.Epoch()}
			if topo.Range(7).Holds(m.ID) {
				h.Ranges = []admin.Digest{digest}
			}
			if m.ID == tc.node {
				tc.wrong(&h)
			}
			held[h.ID] = h
		}
		if got := compareReplicas(topo, held); !errors.Is(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
