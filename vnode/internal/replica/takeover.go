package replica

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

// A new primary's copies may differ in the writes that the last one had under
// way, all of which are marked. It gathers every copy's marks, and replicates
// its own rows and results, or their absence, over them. Then it serves.

const fencePageBytes = 8 << 20

// fenceLoop gathers a peer's marks. Asking also fences it: it applies our
// epoch before it answers, and so accepts nothing more from an older term.
func (s *Set) fenceLoop(ctx context.Context, p *peer) {
	for p.fencing.Wait(ctx) {
		needed := false
		s.eachLed(func(r *replica) {
			f := r.primary.follower(p.stream)
			needed = needed || f != nil && !f.fenced
		})
		if !needed {
			continue
		}
		p.stream.ask() // readies the first lease, and gets a silent peer reported
		if err := s.fence(ctx, p); err != nil && wait.For(ctx, resendPause) {
			p.fencing.Send()
		}
	}
}

func (s *Set) fence(ctx context.Context, p *peer) error {
	var epoch uint64
	for cursor, more := codec.NewWriter(), true; more; {
		sent, reply, err := s.exchange(ctx, fenceMethod, p.id, cursor.Buf)
		if err != nil {
			return err
		}
		epoch, more = cmp.Or(epoch, sent.Epoch), len(reply.Data) >= fencePageBytes
		var in codec.Reader
		for in.Reset(reply.Data); in.More(); {
			m := decodeMark(&in)
			s.leading(m.key, func(r *replica) {
				if r.primary.phase == fencing {
					r.primary.suspects = append(r.primary.suspects, m)
				}
			})
			cursor.Buf = cursor.Buf[:0]
			m.encode(cursor)
		}
		if err := in.End(); err != nil {
			return err
		}
	}
	s.eachLed(func(r *replica) {
		if f := r.primary.follower(p.stream); f != nil && r.Term <= epoch {
			f.fenced = true
			s.takeOver(r)
		}
	})
	return nil
}

// handleFence returns a page of the marks from earlier terms in the caller's
// ranges: those after the one that it sends, if any.
func (s *Set) handleFence(req packet) (packet, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	var cursor mark
	var in codec.Reader
	if in.Reset(req.Data); in.More() {
		cursor = decodeMark(&in)
	}
	var marks []mark
	for _, r := range s.held {
		if r.Primary() != req.From {
			continue
		}
		for _, m := range r.marks {
			if m.order.Term < r.Term && m.compare(cursor) > 0 {
				marks = append(marks, m)
			}
		}
	}
	slices.SortFunc(marks, mark.compare)
	out := codec.NewWriter()
	for ; len(marks) > 0 && len(out.Buf) < fencePageBytes; marks = marks[1:] {
		marks[0].encode(out)
	}
	return s.packet(out.Buf), in.End()
}

// takeOver orders a new primary's repairs, once nothing stands in their way.
func (s *Set) takeOver(r *replica) {
	p := r.primary
	if p.phase != fencing || r.Term > s.grants.outlasted.Load() ||
		slices.ContainsFunc(p.followers, func(f follower) bool { return !f.fenced }) {
		return
	}
	doubts := map[string][]protocol.WriteID{}
	for _, m := range slices.Concat(p.suspects, r.marks) {
		doubts[m.key] = append(doubts[m.key], m.id)
	}
	var step []entry
	keys, table := slices.Sorted(maps.Keys(doubts)), s.tableOf(r)
	for i, key := range keys {
		e, ok := s.repair([]byte(key), doubts[key])
		if step = append(step, e); !ok {
			return
		}
		// One step for a partition, whose rows may have been written together.
		if i+1 == len(keys) || table.Cut([]byte(keys[i+1])) != table.Cut(e.key) {
			if !s.order(r, nil, step...) {
				return
			}
			step = step[:0]
		}
	}
	// A lone copy leaves no marks, but its last term's writes may still be syncing.
	// And the copies of a merged range need an entry that follows those of both halves.
	if s.disk != nil && !s.order(r, nil, entry{kind: barrier, key: []byte(r.Start)}) {
		return
	}
	p.phase, p.suspects = repairing, nil
	s.commit(r)
}

// repair puts a row and its results in one entry, so that no copy ever has a
// write's effect without its result, or its result without its effect.
func (s *Set) repair(key []byte, ids []protocol.WriteID) (e entry, ok bool) {
	row, found, err := s.Store.Get(key, nil)
	if s.check(err) != nil {
		return e, false
	}
	e = entry{key: key, action: remove}
	if found {
		e.action, e.row = put, row
	}
	seen := map[protocol.WriteID]bool{{}: true}
	for _, id := range ids {
		if !seen[id] {
			seen[id] = true
			e.results = append(e.results, s.journal.recall(id))
		}
	}
	return e, true
}

// serve opens a range whose copies are equal. Only now may a commit mark clear the older terms' marks.
func (s *Set) serve(r *replica) {
	r.primary.phase, r.primary.committed = serving, s.seq.Add(1)
	if len(r.marks) > 0 {
		s.watch(r)
	}
	for _, id := range r.Learners {
		s.peers[id].teaching.Send()
	}
	s.announce(r)
	s.parked.wake()
}
