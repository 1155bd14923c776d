package ring

import (
	"slices"
	"testing"
)

func TestIdleEditsChangeNothing(t *testing.T) {
	for _, s := range []Strategy{Ketama, Jump} {
		topo := cluster(s, 1)
		d := topo.Edit()
		d.SetMember(topo.Members()[0])
		d.RemoveMember(9)
		d.SetReplicas(0, []NodeID{1}, []NodeID{})
		d.Place(1)
		d.Unplace(1)
		d.Unplace(9)
		d.Inherit(1, 1)
		d.Inherit(9, 1)
		if d.Changed() {
			t.Errorf("%v: the draft changed", s)
		}
	}
}

func TestTermsAndRevisions(t *testing.T) {
	base := cluster(Ketama, 3)
	before := must(base.Since(0).MarshalBinary())
	next := edit(base, func(d *Draft) {
		home := d.Range(0).Home
		d.SetReplicas(0, home[:2], home[2:])
		failover := slices.Clone(d.Range(1).Home[1:])
		d.SetReplicas(1, failover, nil)
		clear(failover) // the draft has its own copy
		d.Renew(2)
	})
	for i, want := range [][2]uint64{{base.Range(0).Term, 3}, {3, 3}, {3, 3}, {base.Range(3).Term, 2}} {
		if r := next.Range(i); r.Term != want[0] || r.Revision != want[1] {
			t.Errorf("range %d has term %d and revision %d, want %v", i, r.Term, r.Revision, want)
		}
	}
	if r := next.Range(0); !r.Holds(r.Home[2]) || r.Settled() || next.Range(1).Holds(base.Range(1).Primary()) {
		t.Errorf("the ranges are %+v and %+v", r, next.Range(1))
	}
	if !slices.Equal(before, must(base.Since(0).MarshalBinary())) {
		t.Error("editing changed the base")
	}
}

func TestPlacingEditsHomesAlone(t *testing.T) {
	base := edit(cluster(Ketama, 4), func(d *Draft) {
		for i := range d.Len() {
			d.SetReplicas(i, d.Range(i).Home[:2], d.Range(i).Home[2:])
		}
	})
	next := edit(base, func(d *Draft) { admit(d, 5) })
	if next.Len() != 5*tokensPerWeight {
		t.Errorf("there are %d ranges", next.Len())
	}
	for _, r := range next.Ranges() {
		was := base.Range(base.Locate([]byte(r.Start)))
		if r.Term != was.Term || !slices.Equal(r.InSync, was.InSync) || !slices.Equal(r.Learners, was.Learners) {
			t.Fatalf("%+v became %+v", was, r)
		}
		if changed := r.Span != was.Span || !slices.Equal(r.Home, was.Home); changed != (r.Revision == next.Epoch()) {
			t.Fatalf("%+v became %+v at epoch %d", was, r, next.Epoch())
		}
	}
}

func TestInherit(t *testing.T) {
	for _, s := range []Strategy{Ketama, Jump} {
		base := cluster(s, 4)
		next := edit(base, func(d *Draft) {
			d.SetMember(Member{Node: node(2), ID: 9})
			d.Inherit(2, 9)
		})
		for i, r := range next.Ranges() {
			want := slices.Clone(base.Range(i).Home)
			if at := slices.Index(want, 2); at >= 0 {
				want[at] = 9
			}
			if !slices.Equal(r.Home, want) || !slices.Equal(r.InSync, base.Range(i).InSync) {
				t.Fatalf("%v: %+v became %+v", s, base.Range(i), r)
			}
		}
		last := edit(next, func(d *Draft) {
			d.Inherit(9, 1) // 1 is placed already
			settle(d)
			d.RemoveMember(2)
			d.RemoveMember(9)
		})
		if got := last.Shares()[1].Primary; got < 0.32 || got > 0.35 {
			t.Errorf("%v: one of three members has share %v", s, got)
		}
	}
}

func TestNextGeneration(t *testing.T) {
	next := edit(cluster(Ketama, 3), (*Draft).NextGeneration)
	if next.Epoch() != 1e9+1 || next.Generation() != 1 {
		t.Errorf("epoch %d, generation %d", next.Epoch(), next.Generation())
	}
	for _, r := range next.Ranges() {
		if r.Term != next.Epoch() || r.Revision != next.Epoch() {
			t.Fatalf("got %+v", r)
		}
	}
}

func TestFloorCountsActiveMembers(t *testing.T) {
	d := cluster(Ketama, 1).Edit()
	for i, want := range []int{1, 2, 2} {
		id := NodeID(i + 2)
		before := d.Floor(0)
		d.SetMember(Member{Node: node(int(id)), ID: id, Phase: Joining})
		joining := d.Floor(0)
		d.SetMember(member(id))
		if got := must(d.Done()).Floor(0); got != want || joining != before {
			t.Errorf("member %d: floor %d while joining and %d after, want %d and %d", id, joining, got, before, want)
		}
	}
}

func TestDoneRefusesBrokenTopologies(t *testing.T) {
	base := cluster(Ketama, 3)
	for want, change := range map[string]func(*Draft){
		"no placed member":      func(d *Draft) { d.RemoveMember(2) },
		"0 copies in sync":      func(d *Draft) { d.SetReplicas(0, nil, []NodeID{1}) },
		"named twice":           func(d *Draft) { d.SetReplicas(0, []NodeID{1}, []NodeID{1}) },
		"09 is no member":       func(d *Draft) { d.SetReplicas(0, []NodeID{1}, []NodeID{9}) },
		"call SetMember first":  func(d *Draft) { d.Place(9) },
		"a node has no name":    func(d *Draft) { d.SetMember(Member{ID: 9}) },
		"has no id":             func(d *Draft) { admit(d, 0) },
		"is in unknown Phase(7": func(d *Draft) { d.SetMember(Member{Node: node(9), ID: 9, Phase: 7}) },
		"weight 1000000000": func(d *Draft) {
			d.SetMember(Member{Node: Node{Name: "huge", Weight: 1e9}, ID: 9})
			d.Place(9)
		},
	} {
		d := base.Edit()
		change(d)
		_, err := d.Done()
		wantError(t, err, want)
	}
}

// BenchmarkFailover takes a jump ring's 16,384 ranges through the loss of a member.
func BenchmarkFailover(b *testing.B) {
	base := cluster(Jump, 15)
	failover := func(d *Draft) {
		for i := range d.Len() {
			if r := d.Range(i); r.Holds(3) {
				d.SetReplicas(i, slices.DeleteFunc(slices.Clone(r.InSync), func(id NodeID) bool { return id == 3 }), nil)
			}
		}
	}
	next := edit(base, failover)
	data := must(next.Since(base.Epoch()).MarshalBinary())
	b.Run("edit", func(b *testing.B) {
		for b.Loop() {
			edit(base, failover)
		}
	})
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			must(next.Since(base.Epoch()).MarshalBinary())
		}
	})
	b.Run("apply", func(b *testing.B) {
		for b.Loop() {
			must(base.Apply(must(decode(data))))
		}
	})
}

func BenchmarkThousandNodes(b *testing.B) {
	base := cluster(Ketama, 1000)
	b.Run("join", func(b *testing.B) {
		for b.Loop() {
			edit(base, func(d *Draft) { admit(d, 1001) })
		}
	})
	b.Run("leave", func(b *testing.B) {
		for b.Loop() {
			edit(base, func(d *Draft) { d.Unplace(500) })
		}
	})
	b.Run("copy", func(b *testing.B) { // its bytes per operation bound a topology's size
		b.ReportAllocs()
		whole := base.Since(0)
		for b.Loop() {
			must(base.Apply(whole))
		}
	})
}

// BenchmarkEpoch takes a small cluster through the commonest change: a few
// ranges gain or lose a copy.
func BenchmarkEpoch(b *testing.B) {
	base := cluster(Ketama, 4)
	for b.Loop() {
		next := edit(base, func(d *Draft) {
			for i := 0; i < d.Len(); i += 64 {
				d.SetReplicas(i, d.Range(i).Home[:2], d.Range(i).Home[2:])
			}
		})
		must(base.Apply(overWire(next.Since(base.Epoch()))))
	}
}
