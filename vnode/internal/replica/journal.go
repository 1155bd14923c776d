package replica

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// The first bytes of this package's notes in the store.
const (
	indexNote  = 'i'
	markNote   = 'm'
	resultNote = 'r'
	timeNote   = 't'
)

// The cluster time is stored whenever it has moved on this far.
const timeNoteInterval = 1000 // milliseconds

// journal applies entries to the store, together with the marks and results
// that go with them. Its lock is held from a batch's first change to its
// commit, so the disk sees results in the order that memory did.
type journal struct {
	mu        sync.Mutex
	store     store.Store
	clock     *clock.Clock
	durable   bool
	results   map[writerKey]*remembered
	loaded    []mark // found on disk, until there is a topology to place them in
	savedTime int64
	local     localIndexes
	key       []byte        // scratch
	note      *codec.Writer // scratch
	items     *codec.Writer // scratch

	arriving     [store.MaxWarm]entry  // scratch
	arrivingKeys [store.MaxWarm][]byte // scratch
}

// mark says that a write is not known to be committed: the copies may differ
// in its row and its result.
type mark struct {
	key   string
	order ring.Version
	id    protocol.WriteID // zero if no client asked for it
}

func (m mark) rowKey() string { return m.key }

func (m mark) compare(o mark) int {
	return cmp.Or(m.order.Compare(o.order), cmp.Compare(m.key, o.key),
		cmp.Compare(m.id.Client, o.id.Client), cmp.Compare(m.id.Lane, o.id.Lane), cmp.Compare(m.id.Seq, o.id.Seq))
}

func (m *mark) encode(w *codec.Writer) {
	w.String(m.key)
	encodeVersion(w, m.order)
	m.id.Encode(w)
}

func decodeMark(r *codec.Reader) mark {
	m := mark{key: string(r.Bytes()), order: decodeVersion(r)}
	m.id.Decode(r)
	return m
}

func (j *journal) load(st store.Store, c *clock.Clock) error {
	j.store, j.clock, j.durable = st, c, st.Durable()
	j.results, j.note, j.items = map[writerKey]*remembered{}, codec.NewWriter(), codec.NewWriter()
	j.local.built = map[uint32]bool{}
	var r codec.Reader
	for prefix, read := range map[byte]func(){
		indexNote:  func() { id := uint32(r.Uint()); j.local.built[id] = r.Bool() },
		markNote:   func() { j.loaded = append(j.loaded, decodeMark(&r)) },
		resultNote: func() { j.hold(decodeResult(&r), r.Bytes()) },
		timeNote:   func() { c.Advance(r.Int()) },
	} {
		err := st.Notes([]byte{prefix}, func(_, value []byte) error {
			r.Reset(value)
			read()
			return r.End()
		})
		if err != nil {
			return fmt.Errorf("reading the replication state: %w", err)
		}
	}
	return nil
}

// apply adds an entry to a batch. A write is marked under markKey unless that is empty.
func (j *journal) apply(b store.Batch, r *replica, e *entry, markKey string) {
	if r.applied = e.order; e.kind == barrier {
		j.noteProgress(b, r)
	}
	if e.kind == reset {
		j.disown(b, r.marks)
		r.marks = nil
	}
	if e.commit != 0 {
		committed, n := ring.Version{Term: e.order.Term, Seq: e.commit}, 0
		for ; n < len(r.marks) && r.marks[n].order.Compare(committed) <= 0; n++ {
			j.unmark(b, r.marks[n])
		}
		r.marks = dropFirst(r.marks, n)
	}
	if e.action != keep && len(j.local.built) > 0 {
		j.reindex(b, e)
	}
	switch e.action {
	case put:
		b.Put(e.key, e.row)
		r.expiry.note(e.row.Expires)
		r.size.note(len(e.key) + len(e.row.Value))
	case remove:
		b.Delete(e.key)
		r.size.note(len(e.key))
	}
	for i := range e.results {
		j.remember(b, e.results[i], e.key)
	}
	if e.kind != write || markKey == "" {
		return
	}
	for i := range max(1, len(e.results)) {
		m := mark{key: markKey, order: e.order}
		if len(e.results) > 0 {
			m.id = e.results[i].id
		}
		if r.marks = append(r.marks, m); j.durable {
			m.encode(j.scratch())
			b.SetNote(j.markKey(m), j.note.Buf)
		}
	}
}

// disown forgets marks at a copy that has fallen out of sync. Their writes may
// never have committed, so their results must not answer a retry. The rows are
// put right when the copy catches up.
func (j *journal) disown(b store.Batch, marks []mark) {
	for _, m := range marks {
		j.unmark(b, m)
		if res := j.results[keyOf(m.id.Writer)]; res != nil && res.id.Seq == m.id.Seq && res.state == done {
			j.remember(b, result{id: m.id, state: void}, nil)
		}
	}
}

func (j *journal) unmark(b store.Batch, m mark) {
	if j.durable {
		b.DeleteNote(j.markKey(m))
	}
}

// markKey sorts marks by their order.
func (j *journal) markKey(m mark) []byte {
	k := binary.BigEndian.AppendUint64(append(j.key[:0], markNote), m.order.Term)
	k = binary.BigEndian.AppendUint64(k, m.order.Seq)
	j.key = append(appendWriter(k, m.id.Writer), m.key...)
	return j.key
}

func appendWriter(k []byte, w protocol.Writer) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(k, w.Client), w.Lane)
}

func (j *journal) scratch() *codec.Writer {
	j.note.Buf = j.note.Buf[:0]
	return j.note
}

// commit stores the time with the batch, so that a restart cannot bring back
// an expired row or reopen a forgotten result.
func (j *journal) commit(b store.Batch) error {
	if j.durable {
		if now := j.clock.Now(); now-j.savedTime >= timeNoteInterval {
			j.savedTime = now
			j.scratch().Int(now)
			b.SetNote([]byte{timeNote}, j.note.Buf)
		}
	}
	if len(j.local.written) > 0 {
		j.local.written = nil
	}
	return b.Commit()
}

// update commits the changes that f makes, under the lock.
func (s *Set) update(f func(store.Batch)) error {
	j := &s.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	b := j.store.Batch()
	f(b)
	return s.check(j.commit(b))
}
