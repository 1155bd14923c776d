package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// stage is a client and two scripted nodes. Node 1 owns every key at first.
type stage struct {
	*testing.T
	*client.Client
	net   *simnet.Network
	topo  atomic.Pointer[ring.Topology]
	ahead atomic.Int64 // cluster time less the client's wall clock, in milliseconds

	mu       sync.Mutex
	script   func(n int, at ring.NodeID) (status protocol.Status, answers bool) // for the nth attempt, from 0
	attempts []protocol.Request
}

func actor(id ring.NodeID) ring.Member {
	return ring.Member{Node: ring.Node{Name: id.String(), Addr: fmt.Sprintf("10.0.0.%d:7101", uint64(id))}, ID: id, Phase: ring.Active}
}

func onStage(t *testing.T, f func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{T: t, net: simnet.New(1)}
		s.script = func(int, ring.NodeID) (protocol.Status, bool) { return protocol.OK, true }
		s.ahead.Store(time.Hour.Milliseconds())
		s.topo.Store(must(ring.Found(1, actor(1), ring.Settings{})))
		s.edit(func(d *ring.Draft) { d.SetMember(actor(2)) })
		s.play("10.0.0.1", transport.Identity{Cluster: 1, Node: 1})
		s.play("10.0.0.2", transport.Identity{Cluster: 1, Node: 2})
		s.Client = must(client.Dial(t.Context(), []string{seed}, client.WithNetwork(s.net.Host("10.0.1.1"))))
		defer s.Close()
		f(s)
	})
}

func (s *stage) edit(f func(*ring.Draft)) {
	d := s.topo.Load().Edit()
	f(d)
	s.topo.Store(must(d.Done()))
}

func (s *stage) now() int64 { return time.Now().UnixMilli() + s.ahead.Load() }

// play starts a node, in the place of any other at that address. Node 1 never hears of a newer topology.
func (s *stage) play(ip string, id transport.Identity) {
	s.net.Host(ip).Kill()
	first := s.topo.Load()
	server := &transport.Server{Identity: func() transport.Identity { return id }, Logger: slog.New(slog.DiscardHandler)}
	protocol.Topology.Handle(server, func(_ context.Context, req protocol.TopologyRequest) (protocol.TopologyReply, error) {
		t, reply := s.topo.Load(), protocol.TopologyReply{Cluster: id.Cluster, Time: s.now()}
		if id.Node == 1 {
			t = first
		}
		if t.Epoch() > req.Epoch {
			reply.Delta = new(t.Since(req.Epoch))
		}
		return reply, nil
	})
	server.Handle(protocol.KindRow, func(body *codec.Reader, r transport.Responder) error {
		var q protocol.Request
		q.Decode(body)
		s.mu.Lock()
		defer s.mu.Unlock()
		if status, answers := s.script(len(s.attempts), id.Node); answers {
			r.Reply(&protocol.Reply{Status: status, Epoch: first.Epoch(), Time: s.now()})
		}
		s.attempts = append(s.attempts, q)
		return body.End()
	})
	go server.Serve(s.Context(), must(s.net.Host(ip).Listen(ip+":7101")))
}

func (s *stage) seen() []protocol.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts
}

func TestTimedOutWriteGoesToTheNewOwnerUnderTheSameID(t *testing.T) {
	onStage(t, func(s *stage) {
		s.script = func(_ int, at ring.NodeID) (protocol.Status, bool) { return protocol.OK, at == 2 }
		s.edit(func(d *ring.Draft) {
			for i := range d.Len() {
				d.SetReplicas(i, []ring.NodeID{2}, nil)
			}
		})
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		err := s.Put(ctx, "k", nil)
		got := s.seen()
		if err != nil || len(got) != 2 {
			s.Fatalf("got %v after %d attempts, want success after 2", err, len(got))
		}
		if got[0].ID != got[1].ID || got[0].Flags != 0 || got[1].Flags != protocol.Repeat {
			s.Errorf("%+v was repeated as %+v", got[0], got[1])
		}
	})
}

func TestOutcomeIsUnknownOnceAnAttemptMayHaveLanded(t *testing.T) {
	const noReply = protocol.Status(255)
	for name, tc := range map[string]struct {
		first, rest protocol.Status
		want        error
	}{
		"always refused":           {protocol.Busy, protocol.Busy, client.ErrUnavailable},
		"unanswered, then refused": {noReply, protocol.Busy, client.ErrOutcomeUnknown},
		"in doubt, then refused":   {protocol.InDoubt, protocol.Busy, client.ErrOutcomeUnknown},
		"in doubt, then applied":   {protocol.InDoubt, protocol.OK, nil},
		"cancelled in flight":      {protocol.Busy, noReply, client.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(s *stage) {
				s.script = func(n int, _ ring.NodeID) (protocol.Status, bool) {
					if n == 0 {
						return tc.first, tc.first != noReply
					}
					return tc.rest, tc.rest != noReply
				}
				ctx, cancel := context.WithCancel(s.Context())
				defer cancel()
				if tc.rest == noReply {
					time.AfterFunc(time.Second, cancel)
				} else {
					// Between attempts: one that the deadline cut short would be in doubt itself.
					time.AfterFunc(3*time.Second, func() {
						for n := len(s.seen()); n == len(s.seen()) && ctx.Err() == nil; {
							time.Sleep(time.Millisecond)
						}
						time.Sleep(5 * time.Millisecond)
						cancel()
					})
				}
				if err := s.Put(ctx, "k", nil); !errors.Is(err, tc.want) {
					s.Errorf("got %v, want %v", err, tc.want)
				}
			})
		})
	}
}

func TestWriteTooOldToRememberStartsAfreshOnlyIfItNeverLanded(t *testing.T) {
	for first, want := range map[protocol.Status]error{protocol.Busy: nil, protocol.InDoubt: client.ErrOutcomeUnknown} {
		onStage(t, func(s *stage) {
			s.script = func(n int, _ ring.NodeID) (protocol.Status, bool) {
				return []protocol.Status{first, protocol.Stale, protocol.OK}[n], true
			}
			if err := s.Put(s.Context(), "k", nil); !errors.Is(err, want) {
				s.Errorf("after status %d: got %v, want %v", first, err, want)
			}
		})
	}
}

func TestWritesAreStampedWithClusterTime(t *testing.T) {
	onStage(t, func(s *stage) {
		lag := func() int64 {
			if err := s.Put(s.Context(), "k", nil); err != nil {
				s.Fatal(err)
			}
			got := s.seen()
			lag := s.now() - got[len(got)-1].ID.Sent
			return max(lag, -lag)
		}
		time.Sleep(time.Minute)
		if ms := lag(); ms > 10 {
			s.Errorf("a minute after dialling, a stamp is off by %d ms", ms)
		}
		s.ahead.Add(time.Hour.Milliseconds())
		lag()
		if ms := lag(); ms > 10 {
			s.Errorf("after a reply with a later time, a stamp is off by %d ms", ms)
		}
	})
}

func TestStrangerAtTheOwnersAddressGetsNoRequest(t *testing.T) {
	for want, stranger := range map[error]transport.Identity{
		transport.ErrWrongNode: {Cluster: 1, Node: 9},
		client.ErrWrongCluster: {Cluster: 9, Node: 1},
	} {
		onStage(t, func(s *stage) {
			s.play("10.0.0.1", stranger)
			time.Sleep(time.Second)
			err := s.Put(s.Context(), "k", nil)
			if !errors.Is(err, client.ErrUnavailable) || !errors.Is(err, want) || len(s.seen()) > 0 {
				s.Errorf("got %v, and %d requests arrived; want %v, and none", err, len(s.seen()), want)
			}
		})
	}
}

func TestShortTimeoutIsKeptToTheLetter(t *testing.T) {
	const timeout = 30 * time.Millisecond
	onStage(t, func(s *stage) {
		c := must(client.Dial(s.Context(), []string{seed}, client.WithNetwork(s.net.Host("10.0.1.2")), client.WithTimeout(timeout)))
		defer c.Close()
		for start := time.Now(); time.Since(start) < time.Second; {
			if err := c.Put(s.Context(), "k", nil); err != nil {
				s.Fatalf("a node that answers at once gave %v", err)
			}
		}
		s.net.Cut("10.0.0.1", "10.0.1.2")
		for name, call := range map[string]func() error{
			"Put":     func() error { return c.Put(s.Context(), "k", nil) },
			"GetMany": func() error { _, err := c.GetMany(s.Context(), []string{"k"}); return err },
		} {
			start := time.Now()
			if err := call(); err == nil || time.Since(start) != timeout {
				s.Errorf("with a silent node, %s gave %v after %v of simulated time", name, err, time.Since(start))
			}
		}
	})
}

func TestBatchDoesNotHideAnUnknownOutcomeBehindALaterRowOfTheKey(t *testing.T) {
	onStage(t, func(s *stage) {
		s.script = func(int, ring.NodeID) (protocol.Status, bool) { return protocol.OK, false }
		items := make([]client.Item, 3000) // more than go out at once
		for i := range items {
			items[i] = client.Item{Key: "k", Sort: client.Sort(i)}
		}
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		if _, err := s.PutItems(ctx, items); !errors.Is(err, client.ErrOutcomeUnknown) {
			s.Errorf("%d rows reached the node, and the caller got %v", len(s.seen()), err)
		}
	})
}
