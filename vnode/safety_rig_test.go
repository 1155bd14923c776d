package vnode_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode"
)

// workshop starts simulated nodes one by one. Unlike a chaos cluster it
// founds nothing, and can hold up a node's syncs and writes.
type workshop struct {
	*testing.T
	net     *simnet.Network
	started int
}

// box is a machine in a workshop.
type box struct {
	*vnode.Node
	w           *workshop
	cfg         vnode.Config
	ip          string
	syncsResume stall
	sendsResume stall
}

func inWorkshop(t *testing.T, f func(*workshop)) {
	synctest.Test(t, func(t *testing.T) { f(&workshop{T: t, net: simnet.New(1)}) })
}

func (w *workshop) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// add starts a node, whose seeds are the given ones.
func (w *workshop) add(store vnode.Store, seeds ...*box) *box {
	w.Helper()
	w.started++
	b := &box{w: w, ip: fmt.Sprint("10.0.0.", w.started)}
	b.cfg = vnode.Config{Name: fmt.Sprint("n", w.started), Dir: "data", Store: store, Logger: slog.New(slog.DiscardHandler)}
	for _, seed := range seeds {
		b.cfg.Join = append(b.cfg.Join, seed.Addr())
	}
	b.cfg.Env.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			b.syncsResume.await()
		}
		return nil
	}))
	b.start()
	return b
}

// found returns a settled cluster.
func (w *workshop) found(store vnode.Store, n int) []*box {
	w.Helper()
	boxes := []*box{w.add(store)}
	w.ok(boxes[0].Init(w.Context()))
	for len(boxes) < n {
		boxes = append(boxes, w.add(store, boxes[0]))
	}
	boxes[0].settle(n)
	return boxes
}

func (b *box) start() {
	b.w.Helper()
	b.cfg.Listen, b.cfg.Env.Network = b.ip+":7101", stallingNetwork{b.w.net.Host(b.ip), &b.sendsResume}
	n, err := vnode.Start(b.w.Context(), b.cfg)
	b.w.ok(err)
	b.w.Cleanup(func() { n.Close() })
	b.Node = n
}

// kill stops a node without a word to the others.
func (b *box) kill() {
	b.w.net.Host(b.ip).Kill()
	b.Close()
}

func (b *box) admin() admin.Cluster {
	return admin.Cluster{Seeds: []string{b.Addr()}, Network: b.w.net.Host("10.0.1.1")}
}

// settle waits until the node's cluster has settled with n members.
func (b *box) settle(n int) {
	b.w.Helper()
	ctx, cancel := context.WithTimeout(b.w.Context(), 20*time.Second)
	defer cancel()
	_, err := b.admin().Wait(ctx, n)
	b.w.ok(err)
}

func (b *box) dial() *client.Client {
	b.w.Helper()
	c, err := client.Dial(b.w.Context(), b.admin().Seeds, client.WithNetwork(b.admin().Network))
	b.w.ok(err)
	b.w.Cleanup(func() { c.Close() })
	return c
}

// topology returns the one that this node acts on.
func (b *box) topology() *ring.Topology {
	b.w.Helper()
	return b.dial().Topology()
}

// holdings returns what the node's replicas say of themselves.
func (b *box) holdings() admin.Holdings {
	b.w.Helper()
	h, err := b.admin().Inspect(b.w.Context(), b.Addr())
	b.w.ok(err)
	return h
}

// stall holds up its callers until a set time.
type stall struct{ until atomic.Int64 }

func (s *stall) in(d time.Duration) { s.until.Store(time.Now().Add(d).UnixNano()) }
func (s *stall) await()             { time.Sleep(time.Until(time.Unix(0, s.until.Load()))) }

// stallingNetwork can stop a node in the middle of sending a request.
type stallingNetwork struct {
	transport.Network
	resume *stall
}

func (n stallingNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := n.Network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return stallingConn{conn, n.resume}, nil
}

type stallingConn struct {
	net.Conn
	resume *stall
}

func (c stallingConn) Write(p []byte) (int, error) {
	c.resume.await()
	return c.Conn.Write(p)
}
