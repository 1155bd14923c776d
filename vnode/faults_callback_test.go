package vnode_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/vnode"
)

// logHook is a log handler that calls a function for each line.
type logHook func(message string)

func (logHook) Enabled(context.Context, slog.Level) bool { return true }
func (h logHook) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h logHook) WithGroup(string) slog.Handler          { return h }

func (h logHook) Handle(_ context.Context, r slog.Record) error {
	h(r.Message)
	return nil
}

func TestWatcherMayCallTheClientAndBlock(t *testing.T) {
	runTrial(t, chaos.Options{Store: vnode.Memory}, func(c trial) {
		cl := c.Client()
		for topo := range cl.Watch(c.Context()) {
			rows := c.fill(cl, 100)
			c.Kill("n2")
			c.hasAll(cl, rows) // needs a newer topology, while this one is still being handled
			if cl.Topology().Epoch() <= topo.Epoch() {
				c.Error("the client's topology waited for the watcher")
			}
			return
		}
		c.Error("the watch gave nothing")
	})
}

func TestClientsLogHandlerMayCallTheClient(t *testing.T) {
	runTrial(t, chaos.Options{Store: vnode.Memory}, func(c trial) {
		var armed atomic.Pointer[client.Client]
		cl := c.ClientAt("client", client.WithLogger(slog.New(logHook(func(string) {
			if cl := armed.Swap(nil); cl != nil {
				if err := cl.Refresh(c.Context()); err != nil {
					c.Error(err)
				}
			}
		}))))
		armed.Store(cl)
		c.Join()
		c.Settle()
		c.ok(cl.Refresh(c.Context()))
		if armed.Load() != nil {
			c.Error("nothing was logged")
		}
	})
}

func TestNodesLogHandlerMayCallTheNode(t *testing.T) {
	runYard(t, func(y yard) {
		var self atomic.Pointer[vnode.Node]
		var answered atomic.Int64
		cfg := y.config("a", 1)
		cfg.Logger = slog.New(logHook(func(string) {
			if n := self.Swap(nil); n != nil { // the call may log in turn
				defer self.Store(n)
				ctx, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				if _, err := n.Client().Incr(ctx, "lines", 1); err == nil && n.Err() == nil {
					answered.Add(1)
				}
			}
		}))
		a := y.start(cfg)
		self.Store(a)
		y.ok(a.Init(y.Context()))
		y.start(y.config("b", 2))
		c := y.start(y.config("c", 3))
		y.settle(a, 3)
		y.ok(c.Leave(y.within(time.Minute)))
		y.settle(a, 2)
		if answered.Load() == 0 {
			y.Error("no call from the handler was answered")
		}
	})
}

func TestBlockedLogHandlerHoldsNothingUp(t *testing.T) {
	runYard(t, func(y yard) {
		var blocked atomic.Bool
		released := make(chan struct{})
		defer close(released)
		cfg := y.config("a", 1)
		cfg.Logger = slog.New(logHook(func(string) {
			blocked.Store(true)
			<-released
		}))
		a := y.start(cfg) // the only seed, and the steward
		y.ok(a.Init(y.Context()))
		y.start(y.config("b", 2))
		y.start(y.config("c", 3))
		epoch := y.settle(a, 3).Epoch
		rows := y.fill(y.dial(a), 100)
		time.Sleep(10 * time.Second)
		if now := y.settle(a, 3).Epoch; now != epoch {
			y.Errorf("the idle cluster went from epoch %d to %d", epoch, now)
		}
		y.net.Host("10.8.0.3").PowerOff()
		y.hasAll(a.Client(), rows)
		y.ok(a.Close())
		if !blocked.Load() {
			y.Error("nothing was logged")
		}
	})
}

func TestLogHandlerMayCloseItsNode(t *testing.T) {
	runYard(t, func(y yard) {
		started, closed := make(chan *vnode.Node, 1), make(chan error, 1)
		cfg := y.config("a", 1)
		cfg.Logger = slog.New(logHook(func(message string) {
			if message == "topology changed" && len(started) > 0 { // the steward's loop says this
				closed <- (<-started).Close()
			}
		}))
		a := y.start(cfg)
		started <- a
		y.ok(a.Init(y.Context()))
		y.start(y.config("b", 2))
		select {
		case err := <-closed:
			y.ok(err)
		case <-time.After(10 * time.Second):
			y.Fatal("Close has not returned")
		}
	})
}
