package replica

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const fuzzSelf, fuzzPeer, fuzzPeerAddr = 1, 2, "10.0.0.2:7101"

// lonelyNode has one peer, and stays at one epoch.
type lonelyNode struct {
	t    *testing.T
	peer *transport.Link
}

func (n lonelyNode) Link(ring.NodeID, bool) *transport.Link         { return n.peer }
func (lonelyNode) Await(context.Context, uint64, ring.NodeID) error { return nil }
func (lonelyNode) Behind(uint64)                                    {}
func (lonelyNode) Alert()                                           {}
func (n lonelyNode) Fail(err error)                                 { n.t.Errorf("a peer's bytes stopped the node: %v", err) }

// FuzzPeerMessages has a peer send the same bytes as a batch of entries, a
// page of results, its marks and its listing.
func FuzzPeerMessages(f *testing.F) {
	topo := fuzzTopology(f)
	res := result{id: protocol.WriteID{Writer: protocol.Writer{Client: 1}, Seq: 1}, state: done, value: []byte("1")}
	for i := range 3 {
		key, order := []byte(topo.Range(i).Start+"k"), ring.Version{Term: topo.Range(i).Term, Seq: 1}
		for _, encode := range []func(*codec.Writer){
			(&entry{key: key, order: order, action: put, row: store.Row{Value: []byte("v"), Expires: 1}, results: []result{res}}).encode,
			(&entry{kind: reset, key: key, order: order, commit: 1, action: remove}).encode,
			(&mark{string(key), order, res.id}).encode,
			func(w *codec.Writer) { res.encode(w); w.Bytes(key) },
			func(w *codec.Writer) { w.Bytes(key); encodeVersion(w, order) },
		} {
			w := codec.NewWriter()
			encode(w)
			f.Add(w.Buf)
			f.Add(w.Buf[:len(w.Buf)-1])
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		synctest.Test(t, func(t *testing.T) {
			network, log := simnet.New(1), slog.New(slog.DiscardHandler)
			listener, err := network.Host("10.0.0.2").Listen(fuzzPeerAddr)
			if err != nil {
				t.Fatal(err)
			}
			go babbler(data, log).Serve(t.Context(), listener)
			pool := transport.NewPool(network.Host("10.0.0.1"))
			defer pool.Close()
			s, err := Open(Config{
				Self: fuzzSelf, Boot: 1, Node: lonelyNode{t, pool.Link(fuzzPeerAddr, transport.Identity{})},
				Store: store.NewMemory(), Clock: &clock.Clock{Source: clock.System()}, Logger: log,
			})
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			s.Apply(topo)
			_, _ = s.handleAppend(packet{From: fuzzPeer, Data: data}) // an error is a fair answer
			_, _ = s.handleResults(packet{From: fuzzPeer, Data: data})
			time.Sleep(resendPause)
			if _, err := s.Inspect(); err != nil {
				t.Error(err)
			}
		})
	})
}

// fuzzTopology has the node follow its peer in one range, fence it in the next and teach it in the third.
func fuzzTopology(f *testing.F) *ring.Topology {
	self := ring.Member{Node: ring.Node{Name: "self", Addr: "10.0.0.1:7101"}, ID: fuzzSelf, Boot: 1}
	t, err := ring.Found(1, self, ring.Settings{Strategy: ring.Fixed, Partitions: 3})
	if err != nil {
		f.Fatal(err)
	}
	d := t.Edit()
	d.SetMember(ring.Member{Node: ring.Node{Name: "peer", Addr: fuzzPeerAddr}, ID: fuzzPeer, Boot: 1})
	d.SetReplicas(0, []ring.NodeID{fuzzPeer, fuzzSelf}, nil)
	d.SetReplicas(1, []ring.NodeID{fuzzSelf, fuzzPeer}, nil)
	d.SetReplicas(2, []ring.NodeID{fuzzSelf}, []ring.NodeID{fuzzPeer})
	if t, err = d.Done(); err != nil {
		f.Fatal(err)
	}
	return t
}

// babbler answers a primary's every request with data.
func babbler(data []byte, log *slog.Logger) *transport.Server {
	s := &transport.Server{Identity: func() transport.Identity { return transport.Identity{} }, Logger: log}
	for _, m := range []transport.Method[packet, packet]{appendMethod, fenceMethod, resultsMethod} {
		m.Handle(s, func(context.Context, packet) (packet, error) { return packet{From: fuzzPeer, Data: data}, nil })
	}
	listMethod.Handle(s, func(_ context.Context, req listRequest) ([]listing, error) {
		return []listing{{End: req.Spans[0].End, Rows: data}}, nil
	})
	return s
}
