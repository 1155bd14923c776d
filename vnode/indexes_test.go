package vnode_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/query"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/value"
	"github.com/onehop-go/onehop/vnode"
)

type car struct{ Colour string }

var (
	byColour       = ring.IndexSpec{Table: "default", Name: "by_colour", Field: "Colour"}
	globalByColour = ring.IndexSpec{Table: "default", Name: "by_colour", Field: "Colour", Global: true}
	asyncByColour  = ring.IndexSpec{Table: "default", Name: "by_colour", Field: "Colour", Global: true, Async: true}
	smallRing      = chaos.Options{Settings: fewRanges}
)

func colourTerm(colour string) string { return string(value.Text(colour).Append(nil)) }

// paint gives n cars a colour, and notes it in the model.
func (c trial) paint(model map[string]string, from, n int, colour string, opts ...client.WriteOption) {
	c.Helper()
	var items []client.Item
	for i := from; i < from+n; i++ {
		items = append(items, client.Item{Key: fmt.Sprint("car", i), Value: sure(client.Encode(car{colour})), Document: true})
		model[fmt.Sprint("car", i)] = colour
	}
	_, err := c.Client().PutItems(c.Context(), items, opts...)
	c.ok(err)
}

func (c trial) createIndex(spec ring.IndexSpec) ring.Index {
	c.Helper()
	c.ok(c.Admin().CreateIndex(c.within(time.Minute), spec))
	c.ok(c.Client().Refresh(c.Context()))
	return c.Client().Topology().Indexes()[0]
}

func (c trial) entryTable(x ring.Index) *client.Client {
	table, _ := c.Client().Topology().TableByID(x.ID)
	return c.Client().Table(table.Name)
}

// entries returns the terms and row keys in a global index.
func (c trial) entries(x ring.Index) map[[2]string]bool {
	c.Helper()
	entries := map[[2]string]bool{}
	for item, err := range c.entryTable(x).Scan(c.Context()) {
		c.ok(err)
		entries[[2]string{item.Key, string(item.Sort)}] = true
	}
	return entries
}

func (c trial) entriesOf(model map[string]string) map[[2]string]bool {
	entries := map[[2]string]bool{}
	for key, colour := range model {
		entries[[2]string{colourTerm(colour), string(c.Topology().Tables()[0].AppendRowKey(nil, key))}] = true
	}
	return entries
}

func (c trial) storedRows() (rows int) {
	for _, digest := range sure(c.Admin().Inspect(c.Context(), c.Addr(c.Running()[0]))).Ranges {
		rows += digest.Rows
	}
	return rows
}

func TestLocalIndexComesAndGoesWithItsRows(t *testing.T) {
	runTrial(t, smallRing, func(c trial) {
		model := map[string]string{}
		c.paint(model, 0, 600, "red")
		x := c.createIndex(byColour)
		finds := func(colour string) {
			c.Helper()
			var got, want []string
			lookup := &protocol.Lookup{Index: x.ID, Terms: []ring.Span{{Start: colourTerm(colour), End: colourTerm(colour) + "\x00"}}}
			for page, err := range c.Client().Pages(c.Context(), protocol.ScanRequest{Lookup: lookup}, false) {
				c.ok(err)
				for _, row := range page.Rows {
					got = append(got, string(row.Key))
				}
			}
			for key := range model {
				if model[key] == colour {
					want = append(want, key)
				}
			}
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				c.Fatalf("the index gives %d %s cars, want %d", len(got), colour, len(want))
			}
		}
		for i, change := range []func(){
			func() {},
			func() { c.Join() },
			func() { c.Kill("n1") },
			func() { c.Restart("n1") },
			func() { c.Drain("n2") },
			func() { c.PowerCut(c.Running()...); c.Mend() },
		} {
			change()
			c.paint(model, 50*i, 70, []string{"blue", "red"}[i%2])
			c.ok(c.Client().Delete(c.Context(), fmt.Sprint("car", 599-i)))
			delete(model, fmt.Sprint("car", 599-i))
			if len(c.Running()) == len(c.Nodes()) {
				c.Settle()
			}
			finds("red")
			finds("blue")
		}
	})
}

func TestGlobalIndexEndsUpWithJustItsRowsEntries(t *testing.T) {
	for name, spec := range map[string]ring.IndexSpec{"synchronous": globalByColour, "asynchronous": asyncByColour} {
		t.Run(name, func(t *testing.T) {
			runTrial(t, smallRing, func(c trial) {
				model := map[string]string{}
				c.paint(model, 0, 300, "red")
				x := c.createIndex(spec)
				if !maps.Equal(c.entries(x), c.entriesOf(model)) {
					c.Fatal("the build has left rows out")
				}
				c.paint(model, 0, 100, "blue")
				c.paint(model, 50, 100, "green")
				c.paint(map[string]string{}, 300, 20, "grey", client.TTL(time.Second))
				c.ok(c.Client().Delete(c.Context(), "car299"))
				delete(model, "car299")
				time.Sleep(protocol.EntryGrace / 2)
				if got := len(c.entries(x)); got < 300+100+50 {
					c.Fatalf("there are %d entries; some were removed before their grace period ended", got)
				}

				c.PowerCut(c.Running()...) // the chores that are in memory are lost
				c.Mend()
				c.eventually(4*protocol.EntryGrace, "spare entries and chores to go", func() bool {
					return maps.Equal(c.entries(x), c.entriesOf(model)) && c.storedRows() == 2*len(model)
				})
				c.paint(model, 0, 10, "black")
				c.ok(c.Admin().DropIndex(c.Context(), spec.Table, spec.Name))
				c.eventually(2*protocol.EntryGrace, "the index to go", func() bool { return c.storedRows() == len(model) })
			})
		})
	}
}

// Each car goes back to a colour just as that colour's entry is being removed.
func TestRemovalNeverTakesAnEntryThatAWriteNeeds(t *testing.T) {
	runTrial(t, smallRing, func(c trial) {
		x := c.createIndex(globalByColour)
		c.delayAll(10 * time.Millisecond)
		var painters sync.WaitGroup
		for i := range 150 {
			painters.Go(func() {
				key, random := fmt.Sprint("car", i), rand.New(rand.NewPCG(1, uint64(i)))
				for round := range 5 {
					colour := []string{"red", "blue"}[round%2]
					if err := client.PutDoc(c.Context(), c.Client(), key, car{colour}); err != nil {
						c.Error(err)
					}
					time.Sleep(protocol.EntryGrace + time.Duration(random.IntN(1200)-100)*time.Millisecond)
					entry := client.GetOp(colourTerm(colour)).At(client.SortKey(c.Topology().Tables()[0].AppendRowKey(nil, key)))
					if err := c.entryTable(x).Do(c.Context(), []client.Op{entry})[0].Err; err != nil {
						c.Errorf("the entry for %s being %s: %v", key, colour, err)
					}
				}
			})
		}
		painters.Wait()
	})
}

func TestAsynchronousIndexReportsItsLag(t *testing.T) {
	runTrial(t, smallRing, func(c trial) {
		x := c.createIndex(asyncByColour)
		time.Sleep(2 * time.Second)
		c.delayAll(20 * time.Millisecond)
		model, lagged := map[string]string{}, false
		var painting sync.WaitGroup
		painting.Go(func() {
			for i := range 20 {
				c.paint(model, i, 1, "red")
			}
		})
		for range 5 {
			status := sure(c.Admin().Indexes(c.Context()))[0]
			lagged = lagged || status.Pending > 0 && status.Lag > 0
		}
		if painting.Wait(); !lagged {
			c.Error("no lag was reported")
		}
		c.eventually(time.Second, "the lag to end", func() bool { return sure(c.Admin().Indexes(c.Context()))[0].Pending == 0 })
		if !maps.Equal(c.entries(x), c.entriesOf(model)) {
			c.Error("there is no lag, but entries are missing")
		}
	})
}

// The loser of a race leaves a spare entry, which its row then comes to need and to leave again.
func TestEntryOutlastsItsRowsChangeByTheGracePeriod(t *testing.T) {
	runTrial(t, smallRing, func(c trial) {
		x := c.createIndex(globalByColour)
		c.delayAll(5 * time.Millisecond)
		var racers sync.WaitGroup
		var loser string
		for _, colour := range []string{"red", "green"} {
			racers.Go(func() {
				if client.PutDoc(c.Context(), c.Client(), "car0", car{colour}, client.IfAbsent()) != nil {
					loser = colour
				}
			})
		}
		racers.Wait()
		model := map[string]string{}
		c.paint(model, 0, 1, loser)
		time.Sleep(protocol.EntryGrace - time.Second)
		c.paint(map[string]string{}, 0, 1, "blue")
		time.Sleep(protocol.EntryGrace - time.Second)
		for entry := range c.entriesOf(model) {
			if !c.entries(x)[entry] {
				c.Fatal("the entry is gone already")
			}
		}
	})
}

func TestGlobalIndexThatLosesEntriesIsBuiltAnew(t *testing.T) {
	opts := smallRing
	opts.Store, opts.Settings.Replicas = vnode.Memory, 1
	runTrial(t, opts, func(c trial) {
		model := map[string]string{}
		c.paint(model, 0, 300, "red")
		holder := c.entryTable(c.createIndex(globalByColour)).Owner(colourTerm("red")).Name
		maps.DeleteFunc(model, func(key, _ string) bool { return c.Primary(key) == holder })
		c.Kill(holder)
		c.Restart(holder)
		c.Settle()
		if x := c.createIndex(globalByColour); !maps.Equal(c.entries(x), c.entriesOf(model)) {
			c.Fatalf("the index has %d entries for the %d rows that are left", len(c.entries(x)), len(model))
		}
	})
}

func TestQueryByGlobalIndexSeesAnAtomicWriteWhole(t *testing.T) {
	type share struct {
		Colour string
		Parts  int
	}
	runTrial(t, smallRing, func(c trial) {
		c.createIndex(globalByColour)
		pot := c.Client().Partition("pot")
		c.ok(client.PutDocAt(c.Context(), pot, client.Sort(1), share{"red", 10}))
		// Between its two stages, some parts move to a row that the index did not name.
		split := func(_ context.Context, r client.RequestInfo) (string, func(client.Outcome)) {
			if r.Op == "query" {
				c.ok(pot.Atomic().PutDoc(client.Sort(1), share{"red", 6}).PutDoc(client.Sort(2), share{"red", 4}).Commit(c.Context()))
			}
			return "", nil
		}
		reds := query.From(c.ClientAt("reader", client.WithHook(split)), "default").Where(query.Eq("Colour", "red"))
		parts := 0
		for s, err := range query.Docs[share](c.Context(), reds) {
			c.ok(err)
			parts += s.Parts
		}
		if parts != 10 {
			c.Errorf("the shares add up to %d, want 10", parts)
		}
	})
}

func TestQueryByGlobalIndexReadsOnlyTheNamedRowsOfALargePartition(t *testing.T) {
	runTrial(t, smallRing, func(c trial) {
		items := []client.Item{{Key: "small", Value: sure(client.Encode(car{"red"})), Document: true}}
		for i := range 2 * protocol.MaxChanges {
			doc := sure(client.Encode(struct{}{}))
			if i%protocol.MaxChanges == 1 {
				doc = items[0].Value
			}
			items = append(items, client.Item{Key: "large", Sort: client.Sort(i), Value: doc, Document: true})
		}
		sure(c.Client().PutItems(c.Context(), items))
		c.createIndex(globalByColour)
		plan := sure(query.From(c.Client(), "default").Where(query.Eq("Colour", "red")).Explain(c.Context()))
		if plan.Results != 3 || plan.Steps[1].Read != 3 {
			c.Errorf("want 3 rows read and found:\n%v", plan)
		}
	})
}
