package ring

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
)

// epochsPerGeneration puts every epoch, and so every term, of a recovered
// cluster above any that the nodes it gave up can have reached.
const epochsPerGeneration = 1_000_000_000

// Topology says which members hold which ranges at one epoch. It never changes:
// Edit and Apply lead to the next.
type Topology struct {
	header
	roster  roster
	layouts []*layout // one for each of header.rings
	ends    ends
	first   layout // a copy of layouts[0], one pointer nearer for the hot paths
}

// ends holds, for each ring, how many ranges it and the rings before it have.
type ends []int

func (e ends) total() int {
	if len(e) == 0 {
		return 0
	}
	return e[len(e)-1]
}

// start returns the index of a ring's first range.
func (e ends) start(ring int) int { return e[:ring].total() }

// find returns the ring of range i, and the range's index within it.
func (e ends) find(i int) (ring, at int) {
	if i < e[0] {
		return 0, i
	}
	ring, _ = slices.BinarySearch(e, i+1)
	return ring, i - e[ring-1]
}

// Share is how much of a ring a member has.
type Share struct {
	Tokens  int     // ranges whose wanted primary it is
	Primary float64 // the part of the ring that it is primary for now; of an Ordered ring's ranges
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
	if founder.ID == 0 {
		return nil, invalid("member %q has no id", founder.Name)
	}

	d := (&Topology{header: header{cluster: cluster, settings: s, placed: []NodeID{founder.ID}}}).Edit()
	d.SetMember(founder)
	if err := d.createRing(s.table(), 0); err != nil {
		return nil, err
	}
	return d.Done()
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

// Tables returns the tables in order of creation, so "default" first, and with
// the internal ones. Do not write to it.
func (t *Topology) Tables() []Table { return t.tables }

// Table returns the table with the name.
func (t *Topology) Table(name string) (Table, bool) { return t.table(name) }

// TableByID returns the table with the id.
func (t *Topology) TableByID(id uint32) (Table, bool) { return t.tableByID(id) }

// TableAt returns the first table on range i's ring.
func (t *Topology) TableAt(i int) Table {
	ring, _ := t.ends.find(i)
	return t.rings[ring].Table
}

// TableOf returns the table that a row belongs to, or false if the key is
// malformed or its table was dropped. It allocates nothing.
func (t *Topology) TableOf(rowKey []byte) (Table, bool) {
	ring, ok := t.ringOf(rowKey)
	if !ok {
		return Table{}, false
	}
	first := &t.rings[ring].Table
	id, _, _, ok := first.split(rowKey)
	if !ok || id > math.MaxUint32 {
		return Table{}, false
	}
	if uint32(id) == first.ID {
		return *first, true
	}
	if table, ok := t.TableByID(uint32(id)); ok && table.Ring == first.Ring {
		return table, true
	}
	return Table{}, false
}

func (t *Topology) ringOf(rowKey []byte) (int, bool) {
	if len(rowKey) < ringIDSize {
		return 0, false
	}
	return t.ringIndex(binary.BigEndian.Uint16(rowKey))
}

// Len returns the number of ranges, on all rings.
func (t *Topology) Len() int { return t.ends.total() }

// Range returns range i, counted in key order. It allocates nothing.
func (t *Topology) Range(i int) (r Range) {
	ring, at := t.ends.find(i)
	t.layouts[ring].read(at, &r)
	return r
}

// Ranges yields every range with its index, in key order.
func (t *Topology) Ranges() iter.Seq2[int, Range] {
	return func(yield func(int, Range) bool) {
		for i := range t.Len() {
			if !yield(i, t.Range(i)) {
				return
			}
		}
	}
}

// RangesSince is [Topology.Ranges] for those whose revision is after an epoch.
// It takes time in proportion to what has changed.
func (t *Topology) RangesSince(epoch uint64) iter.Seq2[int, Range] {
	return func(yield func(int, Range) bool) {
		for ring, l := range t.layouts {
			for i := range l.since(epoch) {
				if !yield(t.ends.start(ring)+i, l.at(i)) {
					return
				}
			}
		}
	}
}

// RangesOf returns the indexes of a table's ranges: from, up to but not
// including to. They are equal if its ring is gone.
func (t *Topology) RangesOf(table Table) (from, to int) {
	ring, ok := t.ringIndex(table.Ring)
	if !ok {
		return 0, 0
	}
	return t.ends.start(ring), t.ends[ring]
}

// Locate returns the index of the range that contains a row key or a span's
// Start, or -1 if none does. Any bytes are safe, and it allocates nothing.
func (t *Topology) Locate(rowKey []byte) int {
	if len(rowKey) >= boundSize && binary.BigEndian.Uint16(rowKey) == 0 && t.first.keys == nil {
		return t.first.find(binary.BigEndian.Uint64(rowKey[ringIDSize:]))
	}
	return t.search(rowKey)
}

func (t *Topology) search(rowKey []byte) int {
	if len(rowKey) == 1 { // no row's key, but it sorts at the very end of a ring
		last := uint16(rowKey[0])<<8 - 1
		if ring, ok := t.ringIndex(last); ok {
			return t.ends[ring] - 1
		}
	}
	ring, ok := t.ringOf(rowKey)
	if !ok {
		return -1
	}
	i := t.layouts[ring].locate(rowKey)
	if i < 0 {
		return -1
	}
	return t.ends.start(ring) + i
}

// Route returns the index into Members of the primary for a table's partition
// key, or -1 if the table's ring is gone. It allocates nothing, unless the table
// is Ordered and the key longer than 250 bytes.
func (t *Topology) Route(table Table, key string) int { return t.route(table.Ring, key) }

func (t *Topology) route(id uint16, key string) int {
	l := &t.first
	if id != 0 {
		ring, ok := t.ringIndex(id)
		if !ok {
			return -1
		}
		l = t.layouts[ring]
	}
	if l.keys != nil {
		return l.routeInOrder(id, key)
	}
	// This is lookup.owner, which is too large to be inlined here.
	position := xxh3.HashString(key)
	if i, sure := l.cellFor(position); sure {
		return int(l.cells[i] & l.ownerMask)
	}
	return int(l.owners[l.find(position)])
}

// Floor returns how many in-sync copies range i needs to accept writes: one
// fewer than the active members could give it, and at least one. A raised
// replica count raises it only once every range of the ring has that many.
func (t *Topology) Floor(i int) int {
	ring, _ := t.ends.find(i)
	return t.roster.floor(t.rings[ring].reached)
}

// Shares returns every member's share of the default table.
func (t *Topology) Shares() map[NodeID]Share { return t.SharesOf(t.tables[0]) }

// SharesOf returns every member's share of a table's ring.
func (t *Topology) SharesOf(table Table) map[NodeID]Share {
	list := make([]Share, len(t.roster.members))
	if ring, ok := t.ringIndex(table.Ring); ok {
		l := t.layouts[ring]
		for i, owner := range l.owners {
			list[owner].Primary += l.part(i)
			list[t.roster.index[l.at(i).Home[0]]].Tokens++
		}
	}
	shares := make(map[NodeID]Share, len(list))
	for i, m := range t.roster.members {
		shares[m.ID] = list[i]
	}
	return shares
}
