package vnode

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
)

// The keys of this package's notes in the store.
const (
	identityNote = "I"
	topologyNote = "T"
)

// identity lives and dies with the rows.
type identity struct {
	ID   ring.NodeID
	Name string
	Boot uint64
}

func newID() uint64 { return 1 + rand.Uint64N(math.MaxInt64) }

func (n *Node) identity() transport.Identity {
	return transport.Identity{Cluster: ring.ClusterID(n.view.cluster.Load()), Node: n.self.ID}
}

func (n *Node) ledgerDir() string { return n.cfg.Env.FS.PathJoin(n.cfg.Dir, "ledger") }

// restore reads who this node is, counts this start, and returns the topology that it last acted on.
func (n *Node) restore() (t *ring.Topology, err error) {
	var id identity
	err = n.store.Notes([]byte(identityNote), func(_, value []byte) (err error) {
		id, err = codec.Unmarshal[identity](value)
		return err
	})
	if err == nil {
		err = n.store.Notes([]byte(topologyNote), func(_, value []byte) (err error) {
			var whole ring.Delta
			if err = whole.UnmarshalBinary(bytes.Clone(value)); err == nil {
				t, err = t.Apply(whole)
			}
			return err
		})
	}
	switch {
	case err != nil:
	case id.ID == 0:
		id = identity{ID: ring.NodeID(newID()), Name: n.cfg.Name}
		err = n.cfg.Env.FS.RemoveAll(n.ledgerDir()) // left by a node that has left
	case id.Name != n.cfg.Name:
		err = fmt.Errorf("it belongs to node %q, not %q; use that name, or another folder", id.Name, n.cfg.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", n.cfg.Dir, err)
	}
	id.Boot++
	n.self.ID, n.self.Boot = id.ID, id.Boot
	return t, n.save(identityNote, func() ([]byte, error) { return msgpack.Marshal(id) })
}

// save makes a note durable.
func (n *Node) save(key string, encode func() ([]byte, error)) error {
	if !n.store.Durable() {
		return nil
	}
	value, err := encode()
	if err != nil {
		return err
	}
	b := n.store.Batch()
	b.SetNote([]byte(key), value)
	if err := b.Commit(); err != nil {
		return err
	}
	return n.store.Sync()
}

// forget empties the store of a node that has left. Started again, it is a new node.
func (n *Node) forget() error {
	var notes [][]byte
	err := n.store.Notes(nil, func(key, _ []byte) error {
		notes = append(notes, bytes.Clone(key))
		return nil
	})
	if err != nil {
		return err
	}
	b := n.store.Batch()
	b.DeleteSpan(nil, nil)
	for _, key := range notes {
		b.DeleteNote(key)
	}
	if err := b.Commit(); err != nil {
		return err
	}
	return n.store.Sync()
}
