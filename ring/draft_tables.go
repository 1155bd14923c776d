package ring

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Tables returns the tables in order of creation. Do not write to it.
func (d *Draft) Tables() []Table { return d.header.tables }

// Table returns the table with the name.
func (d *Draft) Table(name string) (Table, bool) { return d.header.table(name) }

// TableAt returns the first table on range i's ring.
func (d *Draft) TableAt(i int) Table {
	ring, _ := d.find(i)
	return d.header.rings[ring].Table
}

// CreateTable adds a table, one of at most 256. Unless it is like another it
// gets a ring of its own, whose empty ranges are in sync from the start on those
// of their homes that are up. An error leaves the draft as it was.
func (d *Draft) CreateTable(spec TableSpec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	if _, exists := d.Table(spec.Name); exists {
		return fmt.Errorf("there is a table %q already; choose another name, or drop it first", spec.Name)
	}
	id, err := d.freeID()
	if err != nil {
		return err
	}
	return d.addTable(spec, id)
}

// freeID returns the id for the next table or index. It passes over one whose
// internal name is taken, as it can be in a cluster that is older than indexes.
func (d *Draft) freeID() (uint32, error) {
	for id := d.header.lastTable; id < math.MaxUint32; {
		id++
		if _, taken := d.Table(indexTableName(id)); !taken {
			return id, nil
		}
	}
	return 0, errors.New("every id for a table or index has been used; restore a backup into a new cluster")
}

func (d *Draft) addTable(spec TableSpec, id uint32) error {
	if len(d.header.tables) >= maxTables {
		return fmt.Errorf("a cluster has at most %d tables and global indexes; drop one first", maxTables)
	}
	create := d.createRing
	if spec.Like != "" {
		create = d.shareRing
	}
	if err := create(spec, id); err != nil {
		return err
	}
	d.header.lastTable = id
	return nil
}

// userTable returns a table that is not internal.
func (d *Draft) userTable(name string) (Table, error) {
	t, ok := d.Table(name)
	if !ok || t.Internal {
		return Table{}, fmt.Errorf("there is no table %.64q; check the name against the list of tables", name)
	}
	return t, nil
}

func (d *Draft) shareRing(spec TableSpec, id uint32) error {
	like, err := d.userTable(spec.Like)
	if err != nil {
		return err
	}
	if spec.Strategy != Ketama && spec.Strategy != like.Strategy ||
		spec.Replicas != 0 && spec.Replicas != like.Replicas ||
		spec.SplitSize != 0 && spec.SplitSize != like.SplitSize {
		return fmt.Errorf("a table like %q shares that table's strategy (%v), replicas (%d) and split size; leave those out", like.Name, like.Strategy, like.Replicas)
	}
	t := like.sibling(id, spec.Name)
	t.Cache = spec.Cache
	d.setTables(append(slices.Clip(d.header.tables), t))
	return nil
}

func (d *Draft) createRing(spec TableSpec, id uint32) error {
	placed, standIn := d.placedMembers(), d.standIn()
	if len(placed) == 0 || standIn == 0 {
		return errors.New("no member is up to hold the table; start one")
	}
	spec = spec.withDefaults()
	t := Table{ID: id, Name: spec.Name, Ring: d.freeRing(), Strategy: spec.Strategy, Replicas: spec.Replicas, SplitSize: spec.SplitSize}
	t.Cache, t.Internal = spec.Cache, isIndexTableName(spec.Name)
	if t.Replicas == 0 {
		t.Replicas = d.header.settings.Replicas
	}
	spans := spec.spans(t)
	p := newPlanner(t.Strategy, t.Replicas)
	p.partitions = len(spans)
	for i := range placed {
		// Each ring starts with another member, or tables of one range would all be on the same.
		id := placed[(i+int(t.Ring))%len(placed)]
		p.join(id, d.node(id))
	}
	if d.Len()+len(p.arcs) > maxRanges {
		return errTooManyRanges
	}

	s := sketch{base: &layout{}}
	for i, span := range spans {
		s.refs = append(s.refs, s.store(Range{Span: span, Term: d.header.epoch, Pinned: i > 0 && t.Strategy.splits()}))
	}
	s.adopt(p, t.Ring, d.header.epoch)
	for i := range s.len() {
		r := s.revise(i, d.header.epoch)
		r.Planned, r.InSync = 0, d.up(r.Home)
		if len(r.InSync) == 0 {
			r.InSync = []NodeID{standIn}
		}
	}

	at, _ := d.header.ringIndex(t.Ring)
	d.header.rings = slices.Insert(d.header.rings, at, ringHead{Table: t, buckets: p.bucketIDs(), reached: t.Replicas})
	d.sketches = slices.Insert(d.sketches, at, s)
	d.header.lastRing = t.Ring
	d.setTables(append(slices.Clip(d.header.tables), t))
	return nil
}

var errTooManyRanges = fmt.Errorf("a cluster has at most %d ranges; drop a table, or use larger ranges", maxRanges)

// freeRing returns the next ring id. Ids come round again as late as they can,
// so that a dropped ring's rows are long gone by then.
func (d *Draft) freeRing() uint16 {
	for id := d.header.lastRing; ; id = id%maxRingID + 1 {
		if _, used := d.header.ringIndex(id); !used && (id != d.header.lastRing || len(d.header.rings) == 0) {
			return id
		}
	}
}

func (d *Draft) up(ids []NodeID) []NodeID {
	return slices.Clip(slices.DeleteFunc(slices.Clone(ids), func(id NodeID) bool {
		m, _ := d.roster.member(id)
		return m.Down
	}))
}

// standIn returns a member that is up, and if possible not leaving; 0 if none is.
func (d *Draft) standIn() (id NodeID) {
	for _, m := range d.roster.members {
		if !m.Down && (id == 0 || m.Phase != Leaving) {
			id = m.ID
		}
	}
	return id
}

// DropTable removes a table and its indexes. A ring's ranges go with its last
// table, which leaves a gap among the row keys.
func (d *Draft) DropTable(name string) error {
	t, err := d.userTable(name)
	if err != nil {
		return err
	}
	if name == defaultTable {
		return fmt.Errorf("the table %q cannot be dropped; delete its rows instead", name)
	}
	d.dropIndexes(d.header.indexesOf(t.ID))
	d.dropTable(t)
	return nil
}

func (d *Draft) dropTable(t Table) {
	d.flush()
	tables := slices.DeleteFunc(slices.Clone(d.header.tables), func(other Table) bool { return other == t })
	if !slices.ContainsFunc(tables, func(other Table) bool { return other.Ring == t.Ring }) {
		at, _ := d.header.ringIndex(t.Ring)
		d.header.rings = slices.Delete(d.header.rings, at, at+1)
		d.sketches = slices.Delete(d.sketches, at, at+1)
	}
	d.setTables(tables)
}

// SetReplicaCount changes how many copies a table, every other on its ring and
// their global indexes should have. It adds copies to each Home or takes them
// away, and moves none.
func (d *Draft) SetReplicaCount(table string, n int) error {
	t, err := d.userTable(table)
	if err != nil {
		return err
	}
	if n < 1 || n > maxReplicas {
		return badReplicas(n)
	}
	if n == t.Replicas {
		return nil
	}
	d.setReplicaCount(t, n)
	for _, x := range d.header.indexes {
		if base, _ := d.header.tableByID(x.TableID); x.Global && base.Ring == t.Ring {
			entries, _ := d.header.tableByID(x.ID)
			d.setReplicaCount(entries, n)
		}
	}
	return nil
}

func (d *Draft) setReplicaCount(t Table, n int) {
	ring, _ := d.header.ringIndex(t.Ring)
	d.planner(ring).setReplicas(n)
	d.flush()
	tables := slices.Clone(d.header.tables)
	for i := range tables {
		if tables[i].Ring == t.Ring {
			tables[i].Replicas = n
		}
	}
	d.header.rings[ring].reached = min(d.header.rings[ring].reached, n)
	d.setTables(tables)
}

// setTables replaces the tables, once the rings are those that they are on.
func (d *Draft) setTables(tables []Table) {
	d.header.tables, d.changed = tables, true
	for i, first := range firstTables(tables) {
		d.header.rings[i].Table = first
	}
	d.recount()
}
