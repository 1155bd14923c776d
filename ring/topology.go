package ring

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"
)

// epochsPerGeneration puts every epoch, and so every term, of a recovered
// cluster above any that the nodes it gave up can have reached.
const epochsPerGeneration = 1_000_000_000

// Topology says which members hold which ranges at one epoch. It never changes:
// Edit and Apply lead to the next.
type Topology struct {
	header
	roster roster

	// The ranges are packed into a few slices without pointers, because there
	// may be hundreds of thousands, in every client.
	arcs    lookup // its owners are the primaries, as indexes into the roster
	bounds  string // every range's Start, then the last End
	records []record
	ids     []NodeID
}

// header is the small part of a topology, which every delta carries whole.
type header struct {
	cluster  ClusterID
	epoch    uint64
	settings Settings
	tables   []Table
	buckets  []NodeID // of a jump ring, by number; 0 where vacant
}

// record is a range without its span. Its lists lie one after the other in
// Topology.ids.
type record struct {
	term, revision   uint64
	offset           uint32
	inSync, learners uint8
	home             uint8 // 0 when Home equals InSync, as it mostly does
}

// Share is how much of the default table's ring a member has.
type Share struct {
	Tokens  int     // ranges whose wanted primary it is
	Primary float64 // the part of the ring that it is primary for now
}

// Found returns a new cluster's topology, at epoch 1. The founder is active,
// votes and holds everything.
func Found(cluster ClusterID, founder Member, s Settings) (*Topology, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if err := founder.Validate(); err != nil {
		return nil, err
	}
	s = s.withDefaults()
	founder.Phase, founder.Voter, founder.Down = Active, true, false

	p := newPlanner(s.Strategy, s.Replicas)
	p.join(founder.ID, founder.Node)
	table, alone := s.table(), []NodeID{founder.ID}
	whole := Range{Span: table.Span(), Term: 1, Revision: 1, InSync: alone, Home: alone}
	ranges, _ := p.rewrite([]Range{whole}, 1)

	h := header{cluster: cluster, epoch: 1, settings: s, tables: []Table{table}, buckets: p.bucketIDs()}
	return build(h, newRoster([]revised{{founder, 1}}), len(ranges), slices.Values(ranges))
}

// table returns the table that a cluster starts with.
func (s Settings) table() Table {
	return Table{Name: defaultTable, Strategy: s.Strategy, Replicas: s.Replicas}
}

// Epoch returns the topology's number, which every change raises. It is 0 for nil.
func (t *Topology) Epoch() uint64 {
	if t == nil {
		return 0
	}
	return t.epoch
}

// Generation returns how many times the cluster has been recovered.
func (t *Topology) Generation() uint64 { return t.Epoch() / epochsPerGeneration }

// Cluster returns the cluster's id. It is 0 for nil.
func (t *Topology) Cluster() ClusterID {
	if t == nil {
		return 0
	}
	return t.cluster
}

// Settings returns the cluster's settings, with the defaults filled in.
func (t *Topology) Settings() Settings { return t.settings }

// Members returns the members, sorted by name and then id. Do not write to it.
func (t *Topology) Members() []Member { return t.roster.members }

// Member returns the member with the id.
func (t *Topology) Member(id NodeID) (Member, bool) { return t.roster.member(id) }

// Tables returns the tables. Do not write to it.
func (t *Topology) Tables() []Table { return t.tables }

// Table returns the table with the name.
func (t *Topology) Table(name string) (Table, bool) {
	for _, table := range t.tables {
		if table.Name == name {
			return table, true
		}
	}
	return Table{}, false
}

// TableByID returns the table with the id.
func (t *Topology) TableByID(id uint32) (Table, bool) {
	for _, table := range t.tables {
		if table.ID == id {
			return table, true
		}
	}
	return Table{}, false
}

// Len returns the number of ranges.
func (t *Topology) Len() int { return len(t.records) }

// Range returns range i, counted in key order. It allocates nothing.
func (t *Topology) Range(i int) Range {
	rec := &t.records[i]
	r := Range{Span: t.span(i), Term: rec.term, Revision: rec.revision}
	ids := t.ids[rec.offset:]
	r.InSync, ids = ids[:rec.inSync:rec.inSync], ids[rec.inSync:]
	if rec.learners > 0 {
		r.Learners, ids = ids[:rec.learners:rec.learners], ids[rec.learners:]
	}
	r.Home = r.InSync
	if rec.home > 0 {
		r.Home = ids[:rec.home:rec.home]
	}
	return r
}

func (t *Topology) span(i int) Span {
	rest := t.bounds[i*boundSize:]
	return Span{Start: rest[:boundSize], End: rest[boundSize:min(2*boundSize, len(rest))]}
}

// Ranges yields every range with its index, in key order.
func (t *Topology) Ranges() iter.Seq2[int, Range] {
	return func(yield func(int, Range) bool) {
		for i := range t.records {
			if !yield(i, t.Range(i)) {
				return
			}
		}
	}
}

// Locate returns the index of the range that contains a row key or a span's
// Start, or -1 if none does. Any bytes are safe, and it allocates nothing.
func (t *Topology) Locate(rowKey []byte) int {
	if len(rowKey) < boundSize { // no row's key, but it has a place in the order
		i := sort.Search(t.Len(), func(i int) bool { return string(rowKey) < t.span(i).End })
		if i == t.Len() || !t.span(i).Contains(rowKey) {
			return -1
		}
		return i
	}
	if binary.BigEndian.Uint16(rowKey) != t.tables[0].Ring {
		return -1
	}
	return t.arcs.find(binary.BigEndian.Uint64(rowKey[ringIDSize:]))
}

// Route returns the index into Members of the primary for a partition key of
// one of the topology's tables. It allocates nothing.
func (t *Topology) Route(_ Table, key string) int {
	return int(t.arcs.owner(key))
}

// Floor returns how many in-sync copies the range with the index needs to accept
// writes: one fewer than the active members could give it, and at least one.
func (t *Topology) Floor(int) int { return t.roster.floor(t.settings.Replicas) }

// Shares returns every member's share.
func (t *Topology) Shares() map[NodeID]Share {
	list := make([]Share, len(t.roster.members))
	for i, r := range t.Ranges() {
		list[t.arcs.owners[i]].Primary += share(t.arcs.first(i), t.arcs.lasts[i])
		list[t.roster.index[r.Home[0]]].Tokens++
	}
	shares := make(map[NodeID]Share, len(list))
	for i, m := range t.roster.members {
		shares[m.ID] = list[i]
	}
	return shares
}
