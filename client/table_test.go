package client_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
)

func (r *rig) admin() admin.Cluster { return admin.Cluster{Seeds: []string{seed}, Network: r.host} }

// stored counts the rows on all nodes' stores, strays too.
func (r *rig) stored() (rows int) {
	for _, n := range r.nodes {
		h := must(r.admin().Inspect(r.ctx, n.Addr()))
		for _, d := range h.Ranges {
			rows += d.Rows
		}
		rows += h.Stray
	}
	return rows
}

func TestTablesKeepTheirRowsApart(t *testing.T) {
	onCluster(t, func(r *rig) {
		r.is(r.Table("fixed").Put(r.ctx, "k", nil), client.ErrNoTable)
		specs := []ring.TableSpec{
			{Name: "fixed", Strategy: ring.Fixed, Partitions: 10},
			{Name: "range", Strategy: ring.Ordered, SplitAt: []string{"3", "6"}},
			{Name: "dynamic", Strategy: ring.Dynamic, Partitions: 4},
			{Name: "beside", Like: "range"},
			{Name: "shared", Like: "default"},
		}
		for _, spec := range specs {
			r.is(r.admin().CreateTable(r.ctx, spec), nil)
			for i := range 100 {
				r.is(r.Table(spec.Name).Put(r.ctx, fmt.Sprint(i), []byte(spec.Name)), nil)
			}
		}
		r.lacks("1")
		for _, spec := range specs {
			var keys []string
			for item, err := range r.Table(spec.Name).Scan(r.ctx) {
				if keys = append(keys, item.Key); err != nil || string(item.Value) != spec.Name {
					r.Fatalf("%s has %q, %v", spec.Name, item.Value, err)
				}
			}
			if ordered := spec.Name == "range" || spec.Like == "range"; len(keys) != 100 || slices.IsSorted(keys) != ordered {
				r.Errorf("%s has keys %v", spec.Name, keys)
			}
		}
		for i := range 100 {
			if key := fmt.Sprint(i); r.Table("range").Owner(key) != r.Table("beside").Owner(key) {
				r.Errorf("tables on one ring part ways at %s", key)
			}
		}

		for _, name := range []string{"fixed", "range", "shared"} {
			r.is(r.admin().DropTable(r.ctx, name), nil)
			_, err := r.Table(name).Get(r.ctx, "1")
			r.is(err, client.ErrNoTable)
		}
		r.is(r.admin().CreateTable(r.ctx, specs[4]), nil)
		_, err := r.Table("shared").Get(r.ctx, "1")
		r.is(err, client.ErrNotFound)
		time.Sleep(6 * time.Second)
		if rows := r.stored(); rows != 2*100*3 {
			r.Errorf("two tables' three copies are %d rows", rows)
		}
	})
}

func TestRangesSplitAndMergeBySize(t *testing.T) {
	onCluster(t, func(r *rig) {
		r.is(r.admin().CreateTable(r.ctx, ring.TableSpec{Name: "t", Strategy: ring.Ordered, SplitSize: 64 << 10}), nil)
		table, rows := r.Table("t"), map[string][]byte{}
		ranges := func() int { return must(r.admin().Wait(r.ctx, 3)).Tables[1].Ranges }
		for i := range 900 {
			rows[fmt.Sprint(i)] = make([]byte, 500)
		}
		r.is(table.PutMany(r.ctx, rows), nil)
		time.Sleep(25 * time.Second)
		if n := ranges(); n != 8 {
			r.Errorf("seven times the split size makes %d ranges", n)
		}
		owners := map[string]bool{}
		for key := range rows {
			if owners[table.Owner(key).Name] = true; len(key) == 3 {
				r.is(table.Delete(r.ctx, key, client.IfPresent()), nil)
			}
		}
		if len(owners) != 3 {
			r.Errorf("its primaries are %v", owners)
		}
		time.Sleep(40 * time.Second)
		if n := ranges(); n > 5 {
			r.Errorf("a ninth of the rows keep %d ranges", n)
		}
		if rows := r.stored(); rows != 300 {
			r.Errorf("%d rows are stored", rows)
		}
	})
}

func TestTableMadeAnewIsFoundAndTakesNoOldWrite(t *testing.T) {
	onCluster(t, func(r *rig) {
		operator, table := admin.Cluster{Seeds: []string{seed}, Network: r.net.Host("10.0.1.9")}, r.Table("t")
		remake := func() {
			_ = operator.DropTable(r.ctx, "t") // at first there is none
			r.is(operator.CreateTable(r.ctx, ring.TableSpec{Name: "t", Strategy: ring.Fixed, Partitions: 4}), nil)
		}
		remake()
		r.is(table.Put(r.ctx, "k", nil), nil)
		remake()
		r.is(table.Put(r.ctx, "k", nil, client.IfAbsent()), nil)
		remake()
		for item, err := range table.Scan(r.ctx) {
			r.Errorf("a new table has %q, %v", item.Key, err)
		}

		r.is(table.Put(r.ctx, "k", nil), nil)
		for i := range r.nodes {
			r.net.Cut(fmt.Sprint("10.0.0.", i+1), r.host.IP()) // replies are lost
		}
		time.AfterFunc(2*time.Second, func() { remake(); r.net.HealAll() })
		r.is(table.Put(r.ctx, "k", nil), client.ErrOutcomeUnknown)
		_, err := table.Get(r.ctx, "k")
		r.is(err, client.ErrNotFound)
	})
}
