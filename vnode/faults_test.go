package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

const (
	changeStall  = 2 * time.Second // the most that a join, drain, restart or crash may cost a call
	silenceStall = 3 * time.Second // the same for a node that falls silent
	spareIP      = "10.9.0.1"      // a host that a chaos cluster does not use
)

// sure ends the test, by a panic, unless a step that is not under test worked.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// checker holds the assertions that all these tests share.
type checker struct{ *testing.T }

func (c checker) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c checker) is(err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got %v, want %v", err, want)
	}
}

// says wants an error that mentions each phrase.
func (c checker) says(err error, phrases ...string) {
	c.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			c.Fatalf("got %v, want an error that says %q", err, phrase)
		}
	}
}

// within returns a context that ends after d.
func (c checker) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), d)
	c.Cleanup(cancel)
	return ctx
}

func (c checker) put(cl *client.Client, key, value string) {
	c.Helper()
	c.ok(cl.Put(c.Context(), key, []byte(value)))
}

func (c checker) has(cl *client.Client, key, want string) {
	c.Helper()
	if got, err := cl.Get(c.Context(), key); err != nil || string(got) != want {
		c.Fatalf("%q is %.20q, %v; want %.20q", key, got, err, want)
	}
}

func (c checker) lacks(cl *client.Client, key string) {
	c.Helper()
	if got, err := cl.Get(c.Context(), key); !errors.Is(err, client.ErrNotFound) {
		c.Fatalf("%q is %.20q, %v; want no such row", key, got, err)
	}
}

// fill writes n rows and returns them.
func (c checker) fill(cl *client.Client, n int) map[string][]byte {
	c.Helper()
	rows := map[string][]byte{}
	for i := range n {
		rows[fmt.Sprint("row/", i)] = fmt.Appendf(nil, "%0100d", i)
	}
	c.ok(cl.PutMany(c.Context(), rows))
	return rows
}

func (c checker) hasAll(cl *client.Client, rows map[string][]byte) {
	c.Helper()
	keys := slices.Collect(maps.Keys(rows))
	values, err := cl.GetMany(c.Context(), keys)
	c.ok(err)
	for i, key := range keys {
		if !slices.Equal(values[i], rows[key]) {
			c.Fatalf("%q is %q, want %q", key, values[i], rows[key])
		}
	}
}

// trial is a test on a chaos cluster.
type trial struct {
	checker
	*chaos.Cluster
}

func runTrial(t *testing.T, opts chaos.Options, script func(trial)) {
	t.Helper()
	chaostest.Simulate(t, opts, func(t *testing.T, c *chaos.Cluster) { script(trial{checker{t}, c}) })
}

func runTrialOnEachStore(t *testing.T, opts chaos.Options, script func(trial)) {
	for _, opts.Store = range []vnode.Store{vnode.Disk, vnode.Memory} {
		t.Run(opts.Store.String(), func(t *testing.T) { runTrial(t, opts, script) })
	}
}

// except returns the running nodes but those named.
func (c trial) except(names ...string) []string {
	return slices.DeleteFunc(c.Running(), func(name string) bool { return slices.Contains(names, name) })
}

func (c trial) delayAll(d time.Duration) {
	for _, name := range c.Nodes() {
		c.Delay(name, d)
	}
}

// member returns the zero member if there is none of that name.
func (c trial) member(name string) ring.Member {
	for _, m := range c.Topology().Members() {
		if m.Name == name {
			return m
		}
	}
	return ring.Member{}
}

func (c trial) wantMembers(want ...string) {
	c.Helper()
	var got []string
	for _, m := range c.Topology().Members() {
		got = append(got, m.Name)
	}
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.Fatalf("the members are %v, want %v", got, want)
	}
}

func (c trial) holdings(name string) admin.Holdings {
	c.Helper()
	h, err := c.Admin().Inspect(c.Context(), c.Addr(name))
	c.ok(err)
	return h
}

// copied counts the rows that the nodes have received by catching up.
func (c trial) copied(names ...string) (rows uint64) {
	c.Helper()
	for _, name := range names {
		rows += c.holdings(name).Copied
	}
	return rows
}

func (c trial) wantLogged(phrase string) {
	c.Helper()
	if !strings.Contains(c.Logs(), phrase) {
		c.Fatalf("nobody logged %q", phrase)
	}
}

// yard is a test that starts its own nodes, on a simulated network.
type yard struct {
	checker
	net *simnet.Network
}

func runYard(t *testing.T, script func(yard)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { script(yard{checker{t}, simnet.New(1)}) })
}

// config describes a node with an empty disk on host number i. Its seed is host 1.
func (y yard) config(name string, i int) vnode.Config {
	ip := fmt.Sprint("10.8.0.", i)
	return vnode.Config{
		Name: name, Listen: ip + ":7101", Join: []string{"10.8.0.1:7101"}, Dir: "data",
		Logger: slog.New(slog.DiscardHandler), Env: vnode.Env{Network: y.net.Host(ip), FS: vfs.NewMem()},
	}
}

func (y yard) start(cfg vnode.Config) *vnode.Node {
	y.Helper()
	n, err := vnode.Start(y.Context(), cfg)
	y.ok(err)
	y.Cleanup(func() { n.Close() })
	return n
}

func (y yard) admin(seed *vnode.Node) admin.Cluster {
	return admin.Cluster{Seeds: []string{seed.Addr()}, Network: y.net.Host(spareIP)}
}

func (y yard) settle(seed *vnode.Node, nodes int) admin.Status {
	y.Helper()
	status, err := y.admin(seed).Wait(y.within(time.Minute), nodes)
	y.ok(err)
	return status
}

func (y yard) dial(seed *vnode.Node, opts ...client.Option) *client.Client {
	y.Helper()
	cl, err := client.Dial(y.Context(), []string{seed.Addr()}, append(opts, client.WithNetwork(y.net.Host(spareIP)))...)
	y.ok(err)
	y.Cleanup(func() { cl.Close() })
	return cl
}

// long marks a test that would take minutes under the race detector, which runs with -short.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for -short")
	}
}
