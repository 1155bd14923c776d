package replica

import (
	"errors"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// handleAppend applies a batch from a primary, and returns the reply for when it is
// durable. It passes over entries of a term that has ended, or of a range that
// this node has been dropped from. The primary learns of that from the reply's
// epoch, which it applies before it counts the acknowledgement.
func (s *Set) handleAppend(batch packet) (packet, error) {
	var in codec.Reader
	in.Reset(batch.Data)
	var err error

	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.failed.Load() {
		return packet{}, errors.New(diskFailed)
	}
	s.grants.give(batch.From)
	if p := s.peers[batch.From]; p != nil && batch.Room > p.stream.room() {
		p.stream.hear(batch.Room)
	}
	if in.More() {
		err = s.update(func(b store.Batch) {
			for entries := &s.journal.arriving; in.More(); {
				keys := &s.journal.arrivingKeys
				n := 0
				for ; n < len(keys) && in.More(); n++ {
					entries[n].decode(&in)
					keys[n] = entries[n].key
				}
				if in.Err() != nil {
					return
				}
				if n >= minWarm {
					s.warm(keys[:n], true)
				}
				for i := range n {
					s.follow(b, batch.From, &entries[i])
				}
			}
		})
	}
	return s.packet(nil), errors.Join(err, in.End())
}

func (s *Set) follow(b store.Batch, from ring.NodeID, e *entry) {
	r := s.at(e.key)
	switch {
	case r == nil || r.Term != e.order.Term || r.leader != from || r.primary != nil:
	case e.order.Compare(r.applied) <= 0: // sent again, after a connection broke
	case e.kind == write:
		s.journal.apply(b, r, e, string(e.key))
	default:
		if s.journal.apply(b, r, e, ""); e.kind == copied {
			s.copied.Add(1)
		}
	}
}
