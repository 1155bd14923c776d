package vnode_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode"
)

func TestMain(m *testing.M) {
	chaos.Main()
	os.Exit(m.Run())
}

func needsRealUnix(t *testing.T) {
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("takes real time, on a system with signals and /dev/fd")
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // pools last for one collection
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// footprint is what the process holds.
type footprint struct {
	goroutines, descriptors int
	heap                    int64
}

func takeFootprint() footprint {
	return footprint{runtime.NumGoroutine(), len(sure(os.ReadDir("/dev/fd"))), liveHeap()}
}

// leaksNothing runs use n times, a few at once, after one run that warms up what is made on first use.
func (c checker) leaksNothing(n int, use func(i int)) {
	const atOnce, heapSlack = 10, 512 << 10
	use(n)
	before := takeFootprint()
	var users sync.WaitGroup
	for first := range atOnce {
		users.Go(func() {
			for i := first; i < n; i += atOnce {
				use(i)
			}
		})
	}
	users.Wait()
	// The far end of a closed connection takes a moment to notice.
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		after := takeFootprint()
		if after.goroutines <= before.goroutines && after.descriptors <= before.descriptors && after.heap <= before.heap+heapSlack {
			return
		}
		if time.Now().After(deadline) {
			c.Fatalf("the process went from %+v to %+v", before, after)
		}
	}
}

func loopbackConfig(name string, store vnode.Store, dir string) vnode.Config {
	return vnode.Config{Name: name, Listen: "127.0.0.1:0", Store: store, Dir: dir, Logger: slog.New(slog.DiscardHandler)}
}

func TestClosedClientsLeaveNothingBehind(t *testing.T) {
	needsRealUnix(t)
	n := sure(vnode.Start(t.Context(), loopbackConfig("a", vnode.Memory, "")))
	defer n.Close()
	c := checker{t}
	c.ok(n.Init(t.Context()))
	c.put(n.Client(), "k", "v")
	c.leaksNothing(1000, func(int) {
		cl := sure(client.Dial(t.Context(), []string{n.Addr()}))
		defer cl.Close()
		if got, err := cl.Get(t.Context(), "k"); err != nil || string(got) != "v" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestClosedNodesLeaveNothingBehind(t *testing.T) {
	needsRealUnix(t)
	dir := t.TempDir()
	checker{t}.leaksNothing(50, func(i int) { // in pairs, so that they have links to close
		a := sure(vnode.Start(t.Context(), loopbackConfig("a", vnode.Disk, filepath.Join(dir, fmt.Sprint(i)))))
		defer a.Close()
		if err := a.Init(t.Context()); err != nil {
			t.Error(err)
		}
		cfg := loopbackConfig("b", vnode.Memory, "")
		cfg.Join = []string{a.Addr()}
		b := sure(vnode.Start(t.Context(), cfg))
		defer b.Close()
		if err := b.Client().Put(t.Context(), "k", []byte("v")); err != nil {
			t.Error(err)
		}
	})
}

// bareRead is one attempt at a read, with none of a client's retries to hide its answer.
type bareRead struct {
	done  chan struct{}
	reply protocol.Reply
	value string
	err   error
}

func (r *bareRead) Receive(body *codec.Reader, err error) {
	if r.err = err; err == nil {
		r.reply.Decode(body)
		r.value = string(r.reply.Value)
	}
	close(r.done)
}

func TestThawedProcessServesNothingStale(t *testing.T) {
	needsRealUnix(t)
	chaostest.Spawn(t, chaos.Options{}, func(t *testing.T, cluster *chaos.Cluster) {
		c := trial{checker{t}, cluster}
		cl, key, epoch := c.Client(), c.KeyOn("n2"), c.Topology().Epoch()
		conn := sure(transport.Dial(t.Context(), transport.System{}, c.Addr("n2"), transport.Identity{}))
		defer conn.Close()
		ask := func() *bareRead {
			r := &bareRead{done: make(chan struct{})}
			sure(conn.Send(t.Context(), transport.Call{Kind: protocol.KindRow, Body: &protocol.Request{Epoch: epoch, Key: key}, Receiver: r}))
			return r
		}
		c.put(cl, key, "old")
		leased := ask()
		if <-leased.done; leased.value != "old" {
			t.Fatalf("before the freeze: got %+v", leased)
		}

		c.Freeze("n2")
		c.put(cl, key, "new") // within the default deadline; TCP would wait for ever
		if c.Primary(key) == "n2" {
			t.Fatal("the frozen node is still the primary")
		}
		// It wakes to find this in its socket, with an epoch that gives it no hint.
		first := ask()
		c.Thaw("n2")
		if <-first.done; first.err != nil || first.reply.Status <= protocol.Invalid && first.value != "new" {
			t.Errorf("after the thaw: got %+v", first)
		}
		c.Settle()
		c.has(cl, key, "new")
		c.CheckReplicas()
	})
}
