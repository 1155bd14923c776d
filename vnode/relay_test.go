package vnode_test

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode"
)

// via returns a client whose every request goes through one node.
func (c trial) via(node string) *client.Client {
	cl := sure(client.Dial(c.Context(), []string{c.Addr(node)}, client.ViaAnyNode(), client.WithNetwork(c.Net().Host(spareIP))))
	c.Cleanup(func() { cl.Close() })
	return cl
}

// relayOnce has a node pass one request on, as a client with that epoch would, with no retry.
func (c trial) relayOnce(node, key string, epoch uint64) *bareRead {
	c.Helper()
	conn := sure(transport.Dial(c.Context(), c.Net().Host(spareIP), c.Addr(node), transport.Identity{}))
	defer conn.Close()
	r := &bareRead{done: make(chan struct{})}
	sure(conn.Send(c.Context(), transport.Call{Kind: protocol.KindRelay, Body: &protocol.Request{Epoch: epoch, Key: key}, Receiver: r, Patience: 5 * time.Second}))
	<-r.done
	c.ok(r.err)
	return r
}

// The relay believes that n2 owns the key, and a stand-in for n2 insists that the relay does.
func TestRelayGivesUpOnAnOwnerThatDisagrees(t *testing.T) {
	opts := chaos.Options{Settings: fewRanges}
	opts.Settings.Replicas = 1 // so that the range stays with n2
	runTrial(t, opts, func(c trial) {
		key, addr, epoch := c.KeyOn("n2"), c.Addr("n2"), c.Topology().Epoch()
		identity := transport.Identity{Cluster: c.Topology().Cluster(), Node: c.member("n2").ID}
		moved := &protocol.Reply{Status: protocol.Moved, Epoch: epoch, Owner: c.member("n1").ID, Value: []byte(c.Addr("n1"))}
		c.Kill("n2")

		var asked atomic.Int32
		server := &transport.Server{Identity: func() transport.Identity { return identity }, Logger: slog.New(slog.DiscardHandler)}
		server.Handle(protocol.KindRow, func(_ *codec.Reader, r transport.Responder) error {
			asked.Add(1)
			r.Reply(moved)
			return nil
		})
		listener := sure(c.Net().Host(c.IP("n2")).Listen(addr))
		ctx, cancel := context.WithCancel(c.Context())
		var standIn sync.WaitGroup
		defer standIn.Wait()
		defer cancel()
		standIn.Go(func() { server.Serve(ctx, listener) })
		time.Sleep(time.Second)

		got := c.relayOnce("n1", key, epoch)
		if time.Sleep(time.Second); got.reply.Status != protocol.Busy || asked.Load() != 3 {
			c.Fatalf("got status %d (%s) after %d hops; want Busy after 3", got.reply.Status, got.value, asked.Load())
		}
		_, err := c.via("n1").Incr(c.within(time.Second), key, 1)
		c.is(err, client.ErrUnavailable)
		c.says(err, "keeps moving")
	})
}

// The relay cannot sync, so it is replaced as the key's owner and cannot learn of it.
func TestRelayThatIsBehindAnswersOnlyOnceItHasCaughtUp(t *testing.T) {
	inWorkshop(t, func(w *workshop) {
		c, nodes := checker{w.T}, w.found(vnode.Disk, 3)
		relay, near := nodes[2], nodes[0].dial()
		far := sure(client.Dial(w.Context(), []string{relay.Addr()}, client.ViaAnyNode(), client.WithNetwork(relay.admin().Network)))
		defer far.Close()
		key := "k"
		for near.Owner(key).Name != relay.cfg.Name {
			key += "k"
		}
		c.put(far, key, "old")

		relay.syncsResume.in(8 * time.Second)
		c.put(near, key, "new")
		if near.Owner(key).Name == relay.cfg.Name || relay.topology().Epoch() >= near.Topology().Epoch() {
			c.Fatal("the nodes agree")
		}
		_, err := far.Get(c.within(time.Second), key)
		c.is(err, client.ErrUnavailable)
		c.has(far, key, "new")
		if moved := far.Stats().Moved; moved != 0 {
			c.Errorf("the client was redirected %d times", moved)
		}
	})
}

func TestRelayedRetryKeepsItsRequestID(t *testing.T) {
	runTrial(t, serving(func(string) handlers { return handlers{"bump": bump(0)} }), func(c trial) {
		key, far, near := c.KeyOn("n2"), c.via("n1"), c.Client()
		c.replies(far, key, "bump", "1")

		c.Net().Cut(c.IP("n1"), spareIP)
		call := callInBackground(c.Context(), far, key, "bump")
		time.Sleep(100 * time.Millisecond)
		c.replies(near, key, "bump", "3")
		c.Net().Reset(c.IP("n1"), spareIP)
		c.Kill("n2")
		c.Net().HealAll()
		if got := <-call; got != (callOutcome{"2", nil}) || far.Stats().Retries == 0 {
			c.Fatalf("got %v, %+v; want the first reply, on a retry", got, far.Stats())
		}
		c.has(far, key, "3")
	})
}

func TestRelayThatLosesTheOwnerClaimsNothing(t *testing.T) {
	runTrial(t, serving(func(string) handlers { return handlers{"bump": bump(time.Second / 2)} }), func(c trial) {
		key, far, near := c.KeyOn("n2"), c.via("n1"), c.Client()
		c.replies(far, key, "bump", "1")

		call := callInBackground(c.within(4*time.Second), far, key, "bump")
		time.Sleep(100 * time.Millisecond)
		c.Partition([]string{"n1"}, []string{"n2", "n3"})
		c.is((<-call).err, client.ErrOutcomeUnknown)
		c.has(near, key, "2")

		_, err := far.Get(c.within(2*time.Second), key)
		c.is(err, client.ErrUnavailable)
		_, err = far.Incr(c.within(2*time.Second), key, 1) // never passed on
		c.is(err, client.ErrUnavailable)
		c.Heal()
		c.has(far, key, "2")
	})
}
