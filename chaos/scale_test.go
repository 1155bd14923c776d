package chaos_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// The default is enough for an epoch to need two steps to reach every node.
var nodesFlag = flag.Int("nodes", 20, "the size of the largest simulated cluster")

func TestLargeCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("every node does the work of every epoch")
	}
	opts := chaos.Options{Nodes: *nodesFlag - 1, Settings: ring.Settings{Grace: 3 * time.Second}}
	chaostest.Simulate(t, opts, func(t *testing.T, c *chaos.Cluster) {
		const rows = 2000
		for i := range rows {
			if err := c.Client().Put(t.Context(), fmt.Sprint("row", i), fmt.Append(nil, i)); err != nil {
				t.Fatal(err)
			}
		}
		// Gossip would take 50 ms for each step.
		if err := c.Admin().CreateTable(t.Context(), ring.TableSpec{Name: "news", Like: "default"}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
		if status, err := c.Admin().Status(t.Context()); err != nil || !status.Settled {
			t.Errorf("an epoch has not reached every node: %q, %v", status.Waiting, err)
		}

		load := c.Load(chaos.Workload{Quiet: time.Second})
		c.Join()
		c.Settle()
		steward := c.Steward()
		c.Kill(steward)
		c.Settle()
		c.Kill(c.Running()[*nodesFlag/2])
		c.Restart(steward)
		c.Settle()
		t.Log(load.Finish())
		for i := range rows {
			if got, err := c.Client().Get(t.Context(), fmt.Sprint("row", i)); err != nil || string(got) != fmt.Sprint(i) {
				t.Fatalf("row %d is %q: %v", i, got, err)
			}
		}
		c.CheckReplicas()
	})
}

// Nodes that do not vote see no election, and their reports have not changed.
func TestNewStewardHearsFromQuietNodes(t *testing.T) {
	opts := chaos.Options{Nodes: 9, Store: vnode.Memory, Settings: ring.Settings{Strategy: ring.Fixed, Partitions: 9}}
	chaostest.Simulate(t, opts, func(t *testing.T, c *chaos.Cluster) {
		for _, name := range c.Nodes() {
			if err := c.Client().Put(t.Context(), c.KeyOn(name), make([]byte, 1000)); err != nil {
				t.Fatal(err)
			}
		}
		stored := func() int64 {
			status, err := c.Admin().Status(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return status.Tables[0].Bytes
		}
		time.Sleep(30 * time.Second) // until the rates have fallen to nothing
		before := stored()
		c.Kill(c.Steward())
		time.Sleep(4 * time.Second)
		if after := stored(); after != before || before < 9000 {
			t.Errorf("the table had %d bytes, and now has %d", before, after)
		}
	})
}

// idleCost is what a node does in a cluster that nobody uses.
type idleCost struct{ bytesPerSecond, connections int }

func (c idleCost) exceeds(limit idleCost) bool {
	return c.bytesPerSecond > limit.bytesPerSecond || c.connections > limit.connections
}

func measureIdle(t *testing.T, nodes int) (median, most idleCost) {
	const (
		calming = 80 * time.Second // until what the start opened has closed
		window  = 30 * time.Second
	)
	chaostest.Simulate(t, chaos.Options{Nodes: nodes, Store: vnode.Memory}, func(_ *testing.T, c *chaos.Cluster) {
		var hosts []*simnet.Host
		for _, name := range c.Nodes() {
			hosts = append(hosts, c.Net().Host(c.IP(name)))
		}
		time.Sleep(calming)
		bytes, connections := make([]int, nodes), make([]int, nodes)
		for i, h := range hosts {
			bytes[i] = -int(h.Traffic().Sent + h.Traffic().Received)
		}
		time.Sleep(window)
		for i, h := range hosts {
			bytes[i] = (bytes[i] + int(h.Traffic().Sent+h.Traffic().Received)) / int(window.Seconds())
			connections[i] = h.Streams()
		}
		slices.Sort(bytes)
		slices.Sort(connections)
		median, most = idleCost{bytes[nodes/2], connections[nodes/2]}, idleCost{bytes[nodes-1], connections[nodes-1]}
	})
	return median, most
}

func TestIdleCostDoesNotGrow(t *testing.T) {
	if testing.Short() {
		t.Skip("its many clusters take long under the race detector, which runs with -short")
	}
	// A voter does more than the rest, and the steward, which has four to keep in touch with, the most.
	usual, limit := idleCost{6 << 10, 6}, idleCost{16 << 10, 20}
	for _, nodes := range []int{3, 10, 30, 100} {
		if nodes > *nodesFlag {
			break
		}
		median, most := measureIdle(t, nodes)
		t.Logf("%d nodes: the median is %+v, and the most %+v", nodes, median, most)
		if median.exceeds(usual) || most.exceeds(limit) {
			t.Errorf("want at most %+v and %+v", usual, limit)
		}
	}
}
