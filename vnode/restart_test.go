package vnode_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode"
)

// machines is a cluster whose disks can be snapshotted and restored.
type machines struct {
	yard
	nodes []*vnode.Node
	disks []*vfs.MemFS
	cl    *client.Client
	rows  map[string][]byte // nil for one that was deleted
}

func withMachines(t *testing.T, n int, script func(*machines)) {
	runYard(t, func(y yard) {
		m := &machines{yard: y, nodes: make([]*vnode.Node, n), rows: map[string][]byte{}}
		for i := range n {
			m.disks = append(m.disks, vfs.NewCrashableMem())
			m.boot(i)
		}
		sure(y.admin(m.nodes[0]).Init(y.Context(), ring.Settings{Strategy: ring.Fixed, Partitions: 40}))
		y.settle(m.nodes[0], n)
		m.cl = y.dial(m.nodes[0])
		script(m)
	})
}

func (m *machines) boot(i int) {
	cfg := m.config(fmt.Sprint("n", i+1), i+1)
	cfg.Env.FS = m.disks[i]
	m.nodes[i] = m.start(cfg)
}

func (m *machines) snapshot(i int) *vfs.MemFS { return m.disks[i].CrashClone(vfs.CrashCloneCfg{}) }

// cutPower stops all nodes at one instant.
func (m *machines) cutPower() {
	for i := range m.nodes {
		m.net.Host(fmt.Sprint("10.8.0.", i+1)).Kill()
		m.disks[i] = m.snapshot(i)
	}
	for _, n := range m.nodes {
		n.Close()
	}
}

// write stores 200 rows, and deletes every other one that there was.
func (m *machines) write(value string) {
	for i := range 200 {
		if key := fmt.Sprint("row/", i); i%2 == 0 && m.rows[key] != nil {
			m.ok(m.cl.Delete(m.Context(), key))
			m.rows[key] = nil
		} else {
			m.put(m.cl, key, value)
			m.rows[key] = []byte(value)
		}
	}
}

func (m *machines) wantNothingLost() {
	m.Helper()
	m.settle(m.nodes[0], len(m.nodes))
	m.hasAll(m.cl, m.rows)
	maps.DeleteFunc(m.rows, func(_ string, value []byte) bool { return value == nil })
	copies := 0
	for _, n := range m.nodes {
		for _, r := range sure(m.admin(n).Inspect(m.Context(), n.Addr())).Ranges {
			copies += r.Rows
		}
	}
	if copies != 3*len(m.rows) {
		m.Fatalf("%d rows have %d copies", len(m.rows), copies)
	}
}

func TestRestoredFolderLosesNothingWhenAllRestart(t *testing.T) {
	const quiet = 3 * time.Second // by then no write is marked
	for name, tc := range map[string]struct {
		nodes, early int // how many start at once, the restored one first; the others are late
		idle         time.Duration
	}{
		"just after writes":       {3, 3, 0},
		"after a quiet spell":     {3, 3, quiet},
		"one is late":             {3, 2, quiet},
		"both witnesses are late": {5, 3, quiet},
	} {
		t.Run(name, func(t *testing.T) {
			withMachines(t, tc.nodes, func(m *machines) {
				m.write("old")
				old := m.snapshot(0)
				m.write("new")
				time.Sleep(tc.idle)
				m.cutPower()
				m.disks[0] = old
				for i := range tc.nodes {
					if i == tc.early {
						time.Sleep(5 * time.Second)
					}
					m.boot(i)
				}
				m.wantNothingLost()
			})
		})
	}
}

func TestRestartOfAllKeepsLevelCopiesInSync(t *testing.T) {
	withMachines(t, 3, func(m *machines) {
		m.write("v")
		m.cutPower()
		for i := range m.nodes {
			m.boot(i)
		}
		m.wantNothingLost()
		if changes := fmt.Sprint(m.settle(m.nodes[0], 3).Changes); !strings.Contains(changes, "has restarted") || strings.Contains(changes, "differs") {
			m.Errorf("the changes were %s", changes)
		}
	})
}

func TestRestoredFolderFromBeforeTheLastStartIsRefused(t *testing.T) {
	withMachines(t, 3, func(m *machines) {
		m.nodes[2].Close()
		old := m.snapshot(2)
		m.boot(2)
		m.settle(m.nodes[0], 3)
		m.nodes[2].Close()
		m.disks[2] = old
		m.boot(2)
		select {
		case <-m.nodes[2].Done():
		case <-time.After(10 * time.Second):
		}
		m.says(m.nodes[2].Err(), "older than the cluster has seen it")
	})
}

// A later entry would hide the gap in its copies.
func TestRestoredFolderTakesNoWriteBeforeItIsCompared(t *testing.T) {
	withMachines(t, 3, func(m *machines) {
		m.write("old")
		old := m.snapshot(2)
		m.write("new")
		// The others are cut off from it, and from each other, until it has restarted.
		m.net.Partition([]string{"10.8.0.1"}, []string{"10.8.0.2"})
		m.net.Partition([]string{"10.8.0.1", "10.8.0.2"}, []string{"10.8.0.3"})
		m.net.Host("10.8.0.3").Kill()
		m.nodes[2].Close()
		for key, value := range m.rows {
			if value != nil {
				go m.cl.Put(m.Context(), key, value) //nolint:errcheck // it is only there to be pending
			}
		}
		time.Sleep(100 * time.Millisecond)
		m.disks[2] = old
		m.boot(2)
		m.net.HealAll()
		m.wantNothingLost()
	})
}

// wantServiceSoon fails unless every row can be read and written well within the grace period.
func (m *machines) wantServiceSoon() {
	m.Helper()
	ctx := m.within(10 * time.Second)
	for key, value := range m.rows {
		if value != nil {
			m.ok(m.cl.Put(ctx, key, value))
		}
	}
	m.hasAll(m.cl, m.rows)
}

func TestComparedCopyAwaitsNoThird(t *testing.T) {
	withMachines(t, 3, func(m *machines) {
		m.write("old")
		old := m.snapshot(0)
		m.write("new")
		m.cutPower()
		m.disks[0] = old
		m.boot(0)
		m.boot(1)
		m.wantServiceSoon()
	})
}

func TestStewardThatRestartedAloneAwaitsNoSecondCopy(t *testing.T) {
	withMachines(t, 5, func(m *machines) {
		m.write("v")
		for i, n := range m.nodes {
			m.ok(n.Close())
			m.boot(i)
			m.settle(m.nodes[i], 5)
		}
		status := m.settle(m.nodes[0], 5)
		others := slices.DeleteFunc(status.Nodes, func(n protocol.NodeStatus) bool { return n.Name == status.Steward })
		for _, n := range others[:2] {
			host, _, _ := strings.Cut(n.Addr, ":")
			m.net.Host(host).Kill()
		}
		m.wantServiceSoon()
	})
}
