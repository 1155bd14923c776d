package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/vnode"
)

const seed = "10.0.0.1:7101"

// rig is a simulated cluster with a client on a host of its own.
type rig struct {
	*testing.T
	*client.Client
	ctx   context.Context
	net   *simnet.Network
	host  *simnet.Host
	store vnode.Store
	nodes []*vnode.Node
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, store vnode.Store) *rig {
	r := &rig{T: t, ctx: t.Context(), net: simnet.New(1), store: store}
	r.host = r.net.Host("10.0.1.1")
	return r
}

func (r *rig) start() *vnode.Node {
	ip := fmt.Sprint("10.0.0.", len(r.nodes)+1)
	n := must(vnode.Start(r.ctx, vnode.Config{
		Name: "n" + ip, Listen: ip + ":7101", Join: []string{seed}, Dir: "data", Store: r.store,
		Logger: slog.New(slog.DiscardHandler), Env: vnode.Env{Network: r.net.Host(ip), FS: vfs.NewMem()},
	}))
	r.Cleanup(func() { n.Close() })
	r.nodes = append(r.nodes, n)
	return n
}

func (r *rig) settle() {
	must(admin.Cluster{Seeds: []string{seed}, Network: r.host}.Wait(r.ctx, len(r.nodes)))
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("got %v, want %v", err, want)
	}
}

func (r *rig) has(key, want string) {
	r.Helper()
	if got, err := r.Get(r.ctx, key); err != nil || got == nil || string(got) != want {
		r.Errorf("%.20q is %.20q, %v; want %.20q", key, got, err, want)
	}
}

func (r *rig) lacks(key string) {
	r.Helper()
	_, err := r.Get(r.ctx, key)
	r.is(err, client.ErrNotFound)
}

// onCluster runs f on three nodes, once for each store.
func onCluster(t *testing.T, f func(*rig)) {
	for _, store := range []vnode.Store{vnode.Disk, vnode.Memory} {
		t.Run(store.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, store)
				r.is(r.start().Init(r.ctx), nil)
				r.start()
				r.start()
				r.settle()
				r.Client = must(client.Dial(r.ctx, []string{"10.0.0.9:1", seed}, client.WithNetwork(r.host)))
				defer r.Close()
				f(r)
			})
		})
	}
}

func TestRows(t *testing.T) {
	onCluster(t, func(r *rig) {
		for key, value := range map[string]string{"": "", "\xff\x00": "\x00", strings.Repeat("k", 4096): strings.Repeat("v", 16<<20)} {
			r.lacks(key)
			r.is(r.Put(r.ctx, key, []byte(value)), nil)
			r.has(key, value)
			r.is(r.Delete(r.ctx, key), nil)
			r.is(r.Delete(r.ctx, key), nil)
			r.lacks(key)
		}
		r.is(r.Put(r.ctx, strings.Repeat("k", 4097), nil), client.ErrInvalid)
		r.is(r.Put(r.ctx, "k", make([]byte, 16<<20+1)), client.ErrInvalid)
		r.is(r.Put(r.ctx, "k", nil, client.TTL(0)), client.ErrInvalid)
		if s := r.Stats(); s != (client.Stats{Requests: 18}) {
			r.Errorf("a settled cluster cost %+v", s)
		}
	})
}

func TestConditions(t *testing.T) {
	onCluster(t, func(r *rig) {
		r.is(r.Put(r.ctx, "k", []byte("0"), client.IfVersion(client.Version{})), client.ErrConflict)
		r.is(r.Put(r.ctx, "k", []byte("1"), client.IfAbsent()), nil)
		r.is(r.Put(r.ctx, "k", []byte("2"), client.IfAbsent()), client.ErrConflict)
		first := must(r.GetItem(r.ctx, "k"))
		r.is(r.Put(r.ctx, "k", []byte("1"), client.IfVersion(first.Version)), nil)
		r.is(r.Delete(r.ctx, "k", client.IfVersion(first.Version)), client.ErrConflict)
		second := must(r.GetItem(r.ctx, "k"))
		if second.Version.Compare(first.Version) <= 0 {
			r.Errorf("version %v followed %v", second.Version, first.Version)
		}
		r.is(r.Delete(r.ctx, "k", client.IfVersion(second.Version)), nil)
		r.lacks("k")
	})
}

func TestIncr(t *testing.T) {
	onCluster(t, func(r *rig) {
		for _, step := range []struct{ delta, want int64 }{{-5, -5}, {0, -5}, {math.MaxInt64, math.MaxInt64 - 5}} {
			if got, err := r.Incr(r.ctx, "n", step.delta); got != step.want || err != nil {
				r.Errorf("adding %d gave %d, %v", step.delta, got, err)
			}
		}
		_, err := r.Incr(r.ctx, "n", 6)
		r.is(err, client.ErrInvalid)
		r.has("n", "9223372036854775802")
		r.is(r.Put(r.ctx, "n", []byte("tea")), nil)
		_, err = r.Incr(r.ctx, "n", 1)
		r.is(err, client.ErrInvalid)
		r.has("n", "tea")
	})
}

func TestExpiry(t *testing.T) {
	onCluster(t, func(r *rig) {
		for _, key := range []string{"read", "unread", "counter", "renewed"} {
			r.is(r.Put(r.ctx, key, []byte("1"), client.TTL(time.Second)), nil)
		}
		must(r.Incr(r.ctx, "counter", 1))
		r.is(r.Put(r.ctx, "renewed", []byte("kept")), nil)
		time.Sleep(900 * time.Millisecond)
		r.has("read", "1")
		time.Sleep(200 * time.Millisecond)
		r.lacks("read")
		r.lacks("counter")
		time.Sleep(6 * time.Second)
		r.has("renewed", "kept")
		for _, n := range r.nodes {
			rows := 0
			for _, d := range must(admin.Cluster{Network: r.host}.Inspect(r.ctx, n.Addr())).Ranges {
				rows += d.Rows
			}
			if rows != 1 {
				r.Errorf("%s stores %d rows", n.Addr(), rows)
			}
		}
	})
}

func TestBatchesAndScan(t *testing.T) {
	onCluster(t, func(r *rig) {
		long := strings.Repeat("k", 5000)
		rows, keys := map[string][]byte{"empty": {}, long: nil}, []string{"missing", "empty"}
		for i := range 5000 {
			keys = append(keys, fmt.Sprint(i))
			rows[fmt.Sprint(i)] = bytes.Repeat([]byte{byte(i)}, 1+i%900)
		}
		failed, ok := errors.AsType[*client.BatchError](r.PutMany(r.ctx, rows))
		if !ok || len(failed.Failed) != 1 || !errors.Is(failed.Failed[long], client.ErrInvalid) {
			r.Fatalf("got %v", failed)
		}
		delete(rows, long)
		for i, value := range must(r.GetMany(r.ctx, keys)) {
			if !reflect.DeepEqual(value, rows[keys[i]]) {
				r.Fatalf("%s is %#v", keys[i], value)
			}
		}

		for item, err := range r.Scan(r.ctx) {
			if want, ok := rows[item.Key]; err != nil || !ok || !bytes.Equal(item.Value, want) {
				r.Fatalf("the scan gave %q, %v", item.Key, err)
			}
			if delete(rows, item.Key); len(rows) == 4900 { // ranges split and move under it
				r.start()
				r.settle()
			}
		}
		if len(rows) > 0 {
			r.Errorf("the scan missed %d rows", len(rows))
		}
		if n := must(r.PutItems(r.ctx, []client.Item{{Key: "1"}, {Key: "new"}, {Key: "2"}})); n != 2 {
			r.Errorf("replaced %d rows", n)
		}
	})
}

func TestDocuments(t *testing.T) {
	type order struct {
		ID    uint64 `json:"id"`
		Items []string
	}
	onCluster(t, func(r *rig) {
		want := order{math.MaxUint64, []string{"茶"}}
		r.is(client.PutDoc(r.ctx, r.Client, "o", want), nil)
		if got := must(client.GetDoc[order](r.ctx, r.Client, "o")); !reflect.DeepEqual(got, want) {
			r.Errorf("got %+v", got)
		}
		if got := must(client.GetDoc[map[string]any](r.ctx, r.Client, "o")); got["id"] != want.ID {
			r.Errorf("got %+v", got)
		}
		_, err := client.GetDoc[int](r.ctx, r.Client, "o")
		r.is(err, client.ErrInvalid)
		r.is(r.Put(r.ctx, "plain", []byte{1}), nil)
		_, err = client.GetDoc[int](r.ctx, r.Client, "plain")
		r.is(err, client.ErrInvalid)
	})
}

func TestErrorsSayWhetherAWriteMayHaveLanded(t *testing.T) {
	onCluster(t, func(r *rig) {
		r.is(r.Put(r.ctx, "k", []byte("old")), nil)
		for i := range r.nodes {
			r.net.Cut(fmt.Sprint("10.0.0.", i+1), r.host.IP()) // replies are lost
		}
		start := time.Now()
		err := r.Put(r.ctx, "k", []byte("landed"))
		r.is(err, client.ErrOutcomeUnknown)
		r.is(err, context.DeadlineExceeded)
		if d := time.Since(start); d != 10*time.Second {
			r.Errorf("the default deadline came after %v", d)
		}
		r.is(r.Put(r.ctx, "k", []byte("never sent")), client.ErrUnavailable)
		r.net.HealAll()
		r.has("k", "landed")

		ended, cancel := context.WithCancel(r.ctx)
		cancel()
		err = r.Put(ended, "k", []byte("cancelled"))
		r.is(err, client.ErrUnavailable)
		r.is(err, context.Canceled)
		r.has("k", "landed")
		r.Close()
		r.is(r.Put(r.ctx, "k", nil), client.ErrClosed)
	})
}

func TestWatch(t *testing.T) {
	onCluster(t, func(r *rig) {
		var epoch uint64
		for topo := range r.Watch(r.ctx) {
			if topo.Epoch() <= epoch {
				r.Errorf("epoch %d followed %d", topo.Epoch(), epoch)
			}
			if epoch == 0 {
				r.start()
			}
			if epoch = topo.Epoch(); len(topo.Members()) == 4 {
				return
			}
		}
		r.Error("the watch ended")
	})
}

func TestDialFailsQuicklyAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, vnode.Memory)
		r.start()
		for addr, want := range map[string]error{seed: client.ErrNotFounded, "10.0.0.1:1": transport.ErrRefused, "no port": client.ErrInvalid} {
			start := time.Now()
			_, err := client.Dial(r.ctx, []string{addr}, client.WithNetwork(r.host))
			if r.is(err, want); time.Since(start) > 2*time.Second {
				t.Errorf("%s took %v", addr, time.Since(start))
			}
		}
	})
}

func TestEmbeddedClientSkipsTheNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, vnode.Memory)
		n := r.start()
		r.Client = n.Client()
		time.AfterFunc(time.Second, func() { r.is(n.Init(r.ctx), nil) })
		r.is(r.Put(r.ctx, "early", nil), nil) // waits for the founding
		r.net.Host("10.0.0.1").Freeze()
		r.is(r.Put(r.ctx, "k", []byte("v")), nil)
		r.has("k", "v")
		r.net.Host("10.0.0.1").Thaw()
	})
}
