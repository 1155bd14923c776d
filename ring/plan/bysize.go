package plan

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sort"
	"strconv"

	"github.com/onehop-go/onehop/ring"
)

const (
	rangesPerNode = 16 // at least, unless there is a split size

	maxRanges = 1 << 18
	loadUnits = 1 << 50 // what all ranges' loads add up to, so that no size overflows
)

// A row is a key in its ring's order.
type row struct {
	cut   string
	index int
	size  float64
}

// bySize plans a table whose ranges have split at their medians as it grew.
func (c change) bySize(s ring.Strategy) (outcome, error) {
	t, err := ring.Found(1, member(0), ring.Settings{Strategy: s, Replicas: 1})
	if err != nil {
		return outcome{}, err
	}
	rows := c.rows(t.Tables()[0])
	sums := make([]float64, len(rows)+1) // of the rows before each
	for i, r := range rows {
		sums[i+1] = sums[i] + r.size
	}
	total := sums[len(rows)]
	limit := cmp.Or(float64(c.SplitSize), total/float64(rangesPerNode*c.before))
	starts := split(nil, sums, 0, len(rows), limit)
	if len(starts) > maxRanges {
		return outcome{}, fmt.Errorf("plan: the keys make %d ranges, past the limit of %d; use a larger split size", len(starts), maxRanges)
	}

	d, loads := t.Edit(), map[string]ring.Load{}
	ends := append(slices.Clone(starts[1:]), len(rows))
	for i, from := range starts {
		if i > 0 {
			if err := d.Split(i-1, rows[from].cut, false); err != nil {
				return outcome{}, err
			}
		}
		loads[d.Range(i).Start] = ring.Load{Bytes: int64((sums[ends[i]] - sums[from]) / total * loadUnits)}
	}
	d.SetLoads(func(s ring.Span) ring.Load { return loads[s.Start] })
	before, after := resize(d, 1, c.before), resize(d, c.before, c.after)

	o := outcome{pieces: make([]piece, len(rows)), ranges: len(starts)}
	for i, from := range starts {
		for _, r := range rows[from:ends[i]] {
			o.pieces[r.index] = piece{Move{before[i], after[i]}, r.size}
		}
	}
	return o, nil
}

func member(number int) ring.Member {
	return ring.Member{Node: node(number), ID: ring.NodeID(number + 1)}
}

// resize adds or removes members, and returns the number of each range's node.
func resize(d *ring.Draft, from, to int) []int {
	for i := from; i < to; i++ {
		d.SetMember(member(i))
		d.Place(member(i).ID)
	}
	for i := from - 1; i >= to; i-- {
		d.Unplace(member(i).ID)
	}
	owners := make([]int, d.Len())
	for i := range owners {
		owners[i] = int(d.Range(i).Home[0] - 1)
	}
	return owners
}

// rows returns the keys in the table's order. Even data splits into a power of
// two of equal ranges, so without keys there is one row for each of those.
func (c change) rows(t ring.Table) []row {
	keys := c.Keys
	if len(keys) == 0 {
		keys = make([]Key, 1<<bits.Len(uint(rangesPerNode*c.before-1)))
		for i := range keys {
			keys[i].Name = strconv.Itoa(i)
		}
	}
	rows := make([]row, len(keys))
	var rowKey []byte
	for i, k := range keys {
		rowKey = t.AppendRowKey(rowKey[:0], k.Name)
		rows[i] = row{t.Cut(rowKey), i, c.size(k)}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.cut, b.cut) })
	return rows
}

// split appends the first row of each range that the rows from one index up to
// another make, when ranges above the limit split at their medians.
func split(starts []int, sums []float64, from, to int, limit float64) []int {
	if to-from == 1 || sums[to]-sums[from] <= limit {
		return append(starts, from)
	}
	half := (sums[from] + sums[to]) / 2
	at := from + 1 + sort.SearchFloat64s(sums[from+1:to-1], half)
	if at > from+1 && math.Abs(sums[at-1]-half) < math.Abs(sums[at]-half) {
		at--
	}
	return split(split(starts, sums, from, at, limit), sums, at, to, limit)
}
