package replica

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	// A write first sent longer ago than this is refused, unless its result is still known.
	resultLifetime = int64(5 * time.Minute / time.Millisecond)
	// Results are kept this much longer, since nodes' cluster times differ a little.
	resultSlack = int64(time.Minute / time.Millisecond)
)

type resultState uint8

// Each state also refuses the writer's earlier writes.
const (
	void    resultState = iota // this write has not been applied
	done                       // this write has, with this outcome
	retired                    // the writer has moved on from this write
)

// result is what is known of a writer's latest write.
type result struct {
	id     protocol.WriteID
	state  resultState
	status protocol.Status
	flags  protocol.Flags
	value  []byte
}

// writerKey has no padding, so a map hashes and compares it in one piece.
type writerKey [2]uint64

func keyOf(w protocol.Writer) writerKey { return writerKey{w.Client, uint64(w.Lane)} }

// remembered is a result with the row key that says which range it moves with.
type remembered struct {
	result
	key []byte
}

func (res *result) encode(w *codec.Writer) {
	res.id.Encode(w)
	w.Uint(uint64(res.state))
	w.Uint(uint64(res.status))
	w.Uint(uint64(res.flags))
	w.Bytes(res.value)
}

func decodeResult(r *codec.Reader) (res result) {
	res.id.Decode(r)
	res.state, res.status, res.flags, res.value = resultState(r.Uint()), protocol.Status(r.Uint()), protocol.Flags(r.Uint()), r.Bytes()
	return res
}

// predecessors returns what res implies of the writer's earlier writes. That
// is true in every range, whether or not res's own write commits.
func (res *result) predecessors() result {
	id := res.id
	if res.state != retired {
		id.Seq--
	}
	return result{id: id, state: retired}
}

// hold keeps a copy of res, unless the writer's later write is known.
func (j *journal) hold(res result, key []byte) bool {
	held := j.results[keyOf(res.id.Writer)]
	if held == nil {
		held = new(remembered)
		j.results[keyOf(res.id.Writer)] = held
	} else if held.id.Seq > res.id.Seq {
		return false
	}
	res.value = append(held.value[:0], res.value...)
	held.result, held.key = res, append(held.key[:0], key...)
	return true
}

func (j *journal) remember(b store.Batch, res result, key []byte) {
	if j.hold(res, key) && j.durable {
		res.encode(j.scratch())
		j.note.Bytes(key)
		b.SetNote(j.resultKey(res.id.Writer), j.note.Buf)
	}
}

func (j *journal) resultKey(w protocol.Writer) []byte {
	j.key = appendWriter(append(j.key[:0], resultNote), w)
	return j.key
}

// recall says what became of a write: void, done or retired.
func (j *journal) recall(id protocol.WriteID) result {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch held := j.results[keyOf(id.Writer)]; {
	case held == nil || held.id.Seq < id.Seq:
		return result{id: id, state: void}
	case held.id.Seq > id.Seq:
		return held.predecessors()
	default:
		res := held.result
		res.value = bytes.Clone(res.value)
		return res
	}
}

// forgetResults drops the results that no retry can ask for any more.
func (s *Set) forgetResults() {
	horizon := s.Clock.Now() - resultLifetime - resultSlack
	_ = s.update(func(b store.Batch) { // a failure stops the node
		j := &s.journal
		for w, held := range j.results {
			if held.id.Sent < horizon {
				delete(j.results, w)
				b.DeleteNote(j.resultKey(held.id.Writer))
			}
		}
	})
}

func (j *journal) snapshot() []remembered {
	j.mu.Lock()
	defer j.mu.Unlock()
	all := make([]remembered, 0, len(j.results))
	for _, held := range j.results {
		res := held.result
		res.value = bytes.Clone(res.value)
		all = append(all, remembered{res, bytes.Clone(held.key)})
	}
	return all
}

// export yields pages for a learner: the results in some sorted spans, and
// what the others say of their writers.
func export(results []remembered, spans []ring.Span) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		out := codec.NewWriter()
		for _, held := range results {
			i, _ := slices.BinarySearchFunc(spans, string(held.key), func(s ring.Span, key string) int {
				if s.End <= key {
					return -1
				}
				return 1
			})
			if held.state != done || i == len(spans) || !spans[i].Contains(held.key) {
				held = remembered{result: held.predecessors()}
			}
			held.encode(out)
			if out.Bytes(held.key); len(out.Buf) >= pageBytes {
				if !yield(out.Buf) {
					return
				}
				out.Buf = out.Buf[:0]
			}
		}
		yield(out.Buf)
	}
}

// handleResults takes in committed results, which stay true however late they come.
func (s *Set) handleResults(page packet) (packet, error) {
	var in codec.Reader
	var err error
	if in.Reset(page.Data); in.More() {
		err = s.update(func(b store.Batch) {
			for in.More() {
				if res, key := decodeResult(&in), in.Bytes(); in.Err() == nil {
					s.journal.remember(b, res, key)
				}
			}
		})
		err = errors.Join(err, in.End(), s.check(s.Store.Sync()))
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.packet(nil), err
}
