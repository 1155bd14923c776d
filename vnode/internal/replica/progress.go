package replica

import (
	"slices"
	"sort"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// A data folder may be a restored snapshot, and its node cannot tell. So the
// steward compares a restarted node's copies with the others. In-sync copies
// have the same entries in the same order, and the latest says how far one has
// come. Writes pay nothing to record that: a copy's latest entry is either a
// write that is still marked, or a barrier, which leaves a note.

const progressNote = 'p'

// Progress is how far a copy of a span has come.
type Progress struct {
	Span   ring.Span
	Latest ring.Version
}

// Progress returns that of the copies that are in sync both here and at a node.
func (s *Set) Progress(with ring.NodeID) (copies []Progress) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	for _, r := range s.held {
		if slices.Contains(r.InSync, s.Self) && slices.Contains(r.InSync, with) {
			copies = append(copies, Progress{r.Span, r.applied})
		}
	}
	return copies
}

func (j *journal) noteProgress(b store.Batch, r *replica) {
	if j.durable {
		j.scratch().String(r.End)
		encodeVersion(j.note, r.applied)
		b.SetNote(j.progressKey(r.Start), j.note.Buf)
	}
}

func (j *journal) forgetProgress(b store.Batch, span ring.Span) {
	if j.durable {
		b.DeleteNote(j.progressKey(span.Start))
	}
}

func (j *journal) progressKey(start string) []byte {
	j.key = append(append(j.key[:0], progressNote), start...)
	return j.key
}

// loadProgress reads the notes, and raises each to the latest mark in its span.
func (j *journal) loadProgress() (noted []Progress, err error) {
	var in codec.Reader
	err = j.store.Notes([]byte{progressNote}, func(key, value []byte) error {
		in.Reset(value)
		noted = append(noted, Progress{ring.Span{Start: string(key[1:]), End: string(in.Bytes())}, decodeVersion(&in)})
		return in.End()
	})
	for _, m := range j.loaded {
		if p := overlapping(noted, ring.Span{Start: m.key, End: m.key + "\x00"}); len(p) > 0 {
			p[0].Latest = later(p[0].Latest, m.order)
		}
	}
	return noted, err
}

// restoreProgress gives the copies of a start's first topology what the disk
// says of them. The notes may be of spans that have been split or merged since.
func (c *change) restoreProgress() error {
	noted, err := c.journal.loadProgress()
	for _, p := range noted {
		c.journal.forgetProgress(c.batch, p.Span)
	}
	for _, r := range c.held {
		for _, p := range overlapping(noted, r.Span) {
			r.applied = later(r.applied, p.Latest)
		}
		c.journal.noteProgress(c.batch, r)
	}
	return err
}

// moveProgress keeps one note for each copy, as copies come, go and change their spans.
func (c *change) moveProgress(before []*replica) {
	for _, r := range before {
		if now := c.at([]byte(r.Start)); now == nil || now.Span != r.Span {
			c.journal.forgetProgress(c.batch, r.Span)
		}
	}
	for _, r := range c.held {
		if r.Revision <= c.old.Epoch() {
			continue
		}
		if i := c.locateOld(r.Start); i < 0 || c.olds[i] == nil || c.olds[i].Span != r.Span {
			c.journal.noteProgress(c.batch, r)
		}
	}
}

func overlapping(sorted []Progress, span ring.Span) []Progress {
	from := sort.Search(len(sorted), func(i int) bool { return sorted[i].Span.End > span.Start })
	to := sort.Search(len(sorted), func(i int) bool { return sorted[i].Span.Start >= span.End })
	return sorted[from:max(from, to)]
}

func later(a, b ring.Version) ring.Version {
	return slices.MaxFunc([]ring.Version{a, b}, ring.Version.Compare)
}
