package ring

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func member(id NodeID) Member { return Member{Node: node(int(id)), ID: id, Phase: Active} }

func edit(t *Topology, change func(*Draft)) *Topology {
	d := t.Edit()
	change(d)
	return must(d.Done())
}

func admit(d *Draft, id NodeID) {
	d.SetMember(member(id))
	d.Place(id)
}

// settle puts every copy where the strategy wants it.
func settle(d *Draft) {
	for i := range d.Len() {
		d.SetReplicas(i, d.Range(i).Home, nil)
	}
}

// cluster returns a settled topology, at epoch 2, of the members 1 to size.
func cluster(s Strategy, size NodeID) *Topology {
	return edit(must(Found(7, member(1), Settings{Strategy: s})), func(d *Draft) {
		for id := NodeID(2); id <= size; id++ {
			admit(d, id)
		}
		settle(d)
	})
}

func TestFound(t *testing.T) {
	for s, ranges := range map[Strategy]int{Ketama: 256, Jump: 16384, Fixed: 1024, Ordered: 1, Dynamic: 1} {
		topo := must(Found(7, Member{Node: node(1), ID: 1}, Settings{Strategy: s}))
		if topo.Epoch() != 1 || topo.Cluster() != 7 || topo.Len() != ranges || topo.Shares()[1] != (Share{ranges, 1}) {
			t.Errorf("%v: epoch %d, cluster %v, %d ranges, shares %v", s, topo.Epoch(), topo.Cluster(), topo.Len(), topo.Shares())
		}
		if want := (Settings{Strategy: s, Replicas: 3, Grace: 30 * time.Second, Throttle: 64 << 20}); s != Fixed && !s.splits() && topo.Settings() != want {
			t.Errorf("settings are %v, want %v", topo.Settings(), want)
		}
		if m, _ := topo.Member(1); m.Phase != Active || !m.Voter {
			t.Errorf("the founder is %+v", m)
		}
		byName, _ := topo.Table("default")
		if byID, ok := topo.TableByID(0); !ok || byID != byName || byID.Strategy != s {
			t.Errorf("the table is %v by name and %v by id", byName, byID)
		}
	}
	for want, s := range map[string]Settings{"8 replicas": {Replicas: 8}, "grace": {Grace: -1}, "throttle": {Throttle: -1}, "strategy": {Strategy: 9}} {
		_, err := Found(7, member(1), s)
		wantError(t, err, want)
	}
	_, err := Found(0, member(1), Settings{})
	wantError(t, err, "cluster has no id")
	_, err = Found(7, member(0), Settings{})
	wantError(t, err, "has no id")
}

func TestRowKeys(t *testing.T) {
	checkRowKeys(t, Table{ID: 300, Ring: 2})
	checkRowKeys(t, Table{ID: 300, Ring: 2, Strategy: Ordered})
}

func TestOrderedRowsSortLikeTheirKeys(t *testing.T) {
	first, second := Table{ID: 300, Ring: 1, Strategy: Ordered}, Table{ID: 2, Ring: 1, Strategy: Ordered}
	sorted := []string{"", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "\x01", "a", "a\x00", "a\x00b", "a\x01", "ab", "\xff", "\xff\xff"}
	var before []byte
	for _, key := range sorted {
		low, high := second.AppendRowKey(nil, key), first.AppendRowKey(nil, key)
		cut := first.Cut(high)
		if string(before) >= cut || cut > string(low) || cut != first.Cut(low) || first.Describe(cut) != key {
			t.Errorf("%q has rows %x and %x, and is cut at %x, after %x", key, low, high, cut, before)
		}
		before = high
	}
}

func checkRowKeys(t *testing.T, table Table) {
	t.Helper()
	for _, key := range []string{"", "a", "\x00\xff", strings.Repeat("k", 4096)} {
		row := table.AppendRowKey([]byte("kept"), key)[len("kept"):]
		if got, ok := table.PartitionKey(row); !ok || string(got) != key || !table.Span().Contains(row) {
			t.Errorf("%.9q came back as %.9q, %v, or is outside the table's span", key, got, ok)
		}
		for _, other := range []Table{{ID: 300, Strategy: table.Strategy}, {Ring: 2, Strategy: table.Strategy}} {
			if _, ok := other.PartitionKey(row); ok {
				t.Errorf("%v accepts a row of %v", other, table)
			}
		}
		if _, ok := table.PartitionKey(row[:len(row)-1]); ok {
			t.Errorf("a truncated row key of %.9q was accepted", key)
		}
	}
}

// withTables adds a table of every strategy but Jump, named after it, and "twin"
// on the ring of "range". It leaves a gap where ring 2 was.
func withTables(t *Topology) *Topology {
	return edit(t, func(d *Draft) {
		for _, spec := range []TableSpec{
			{Name: "range", Strategy: Ordered, SplitAt: []string{"user:5", "user:2", "user:\x00", "user:2"}},
			{Name: "dropped"},
			{Name: "fixed", Strategy: Fixed, Partitions: 10},
			{Name: "dynamic", Strategy: Dynamic, Partitions: 5, Replicas: 1},
			{Name: "twin", Like: "range"},
			{Name: "ketama"},
		} {
			check(d.CreateTable(spec))
		}
		check(d.DropTable("dropped"))
	})
}

func check(err error) { must(0, err) }

func FuzzRowKey(f *testing.F) {
	topo := withTables(cluster(Ketama, 3))
	for _, seed := range []string{"", "\x00", "\x01", "\x00\x00", "\x00\x00\x80", "\x00\x01", "\x00\x01\x00", "\x00\x01a\x00\x02", "\x00\x02 a dropped ring", "\x00\x03\xff", topo.Range(9).Start} {
		f.Add([]byte(seed))
	}
	for _, table := range topo.Tables() {
		f.Add(table.AppendRowKey(nil, "k\x00y"))
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		i := topo.Locate(row)
		onRing := slices.ContainsFunc(topo.Tables(), func(table Table) bool { return table.Span().Contains(row) })
		if (i >= 0) != onRing || i >= 0 && !topo.Range(i).Contains(row) {
			t.Errorf("Locate(%x) = %d", row, i)
		}
		owner, owned := topo.TableOf(row)
		for _, table := range topo.Tables() {
			key, ok := table.PartitionKey(row)
			if ok != (owned && owner == table) || ok && topo.Locate([]byte(table.Cut(row))) != i {
				t.Errorf("%x has key %q in %v, and is in range %d of %v", row, key, table, i, owner)
			}
			if ok && table.Strategy == Ordered && table.Describe(table.Cut(row)) != string(key) {
				t.Errorf("%x has key %q, but is cut at %x", row, key, table.Cut(row))
			}
		}
	})
}

func TestEveryTableRoutesToItsPrimary(t *testing.T) {
	for _, s := range []Strategy{Fixed, Ordered} {
		topo := withTables(cluster(s, 5))
		for _, table := range topo.Tables() {
			from, to := topo.RangesOf(table)
			for _, key := range append(keys(300), "", "\x00", strings.Repeat("\x00", 4096)) {
				row := table.AppendRowKey(nil, key)
				i := topo.Locate(row)
				if got, _ := topo.TableOf(row); got != table || i < from || i >= to || topo.TableAt(i).Ring != table.Ring {
					t.Fatalf("%.9q of %v is in range %d, of %v", key, table, i, got)
				}
				if r, routed := topo.Range(i), topo.Members()[topo.Route(table, key)]; !r.Contains(row) || routed.ID != r.Primary() {
					t.Fatalf("%.9q of %v is routed to %v, and located at %+v", key, table, routed, r)
				}
			}
		}
	}
}

func TestClusterRoutesLikeARing(t *testing.T) {
	for _, s := range []Strategy{Ketama, Jump, Fixed} {
		topo, r := cluster(s, 5), must(New(s, nodes(6)[1:], Balanced()))
		table := topo.Tables()[0]
		for _, key := range keys(2000) {
			routed := topo.Members()[topo.Route(table, key)]
			located := topo.Range(topo.Locate(table.AppendRowKey(nil, key)))
			if routed.ID != located.Primary() || routed.Node != r.Owner(key) {
				t.Fatalf("%v: %q is routed to %v, located at %v, and owned by %v", s, key, routed, located.Primary(), r.Owner(key))
			}
		}
		for i, r := range topo.Ranges() {
			if got := topo.Locate([]byte(r.Start)); got != i {
				t.Fatalf("%v: the start of range %d is in range %d", s, i, got)
			}
		}
	}
}

func TestLookupsAllocateNothing(t *testing.T) {
	topo := withTables(cluster(Ketama, 3))
	key, row := strings.Repeat("\x00", 250), make([]byte, 0, 512)
	for _, table := range topo.Tables() {
		if n := testing.AllocsPerRun(100, func() {
			row = table.AppendRowKey(row[:0], key)
			topo.Range(topo.Locate(row)).Contains(row)
			topo.TableOf(row)
			topo.Route(table, key)
		}); n > 0 {
			t.Errorf("%s: %v allocations", table.Name, n)
		}
	}
}

func BenchmarkTopology(b *testing.B) {
	const count = 1 << 16
	topo, sample := withTables(cluster(Ketama, 10)), keys(count)
	for _, table := range topo.Tables()[:3] {
		rows := make([][]byte, count)
		for i, key := range sample {
			rows[i] = table.AppendRowKey(nil, key)
		}
		b.Run("route/"+table.Name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				topo.Route(table, sample[i&(count-1)])
			}
		})
		b.Run("locate/"+table.Name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				topo.Locate(rows[i&(count-1)])
			}
		})
	}
}

func TestSettled(t *testing.T) {
	for name, tc := range map[string]struct {
		inSync, learners []NodeID
		want             bool
	}{
		"at home":           {[]NodeID{1, 2, 3}, nil, true},
		"backups reordered": {[]NodeID{1, 3, 2}, nil, true},
		"other primary":     {[]NodeID{2, 1, 3}, nil, false},
		"other backup":      {[]NodeID{1, 2, 4}, nil, false},
		"short":             {[]NodeID{1, 2}, nil, false},
		"learning":          {[]NodeID{1, 2, 3}, []NodeID{4}, false},
	} {
		if got := (Range{InSync: tc.inSync, Learners: tc.learners, Home: []NodeID{1, 2, 3}}).Settled(); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestVersionsOrderByTermFirst(t *testing.T) {
	if want := []Version{{1, 1}, {1, 9}, {2, 0}}; !slices.IsSortedFunc(want, Version.Compare) || want[2].Compare(want[1]) != 1 {
		t.Errorf("%v is not in order", want)
	}
}
