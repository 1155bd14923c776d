package stages

import (
	"errors"
	"fmt"
	"iter"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/value"
)

var (
	// ErrOverflow means that a sum of integers does not fit in 64 bits.
	ErrOverflow = errors.New("an integer sum does not fit in 64 bits")

	errBadResult = errors.New("a node sent a malformed result")
)

// A Merger makes one result of the runs of a stage.
type Merger struct {
	stage  *Stage
	cursor *cursor
	sink   sink
}

// A Part describes the result of one run.
type Part struct {
	Tally
	Items    int            // matches or groups
	Unjoined []protocol.Row // rows to give to [Merger.Pair]
}

// NewMerger returns an empty merger for a stage that [Stage.Marshal] accepts.
func NewMerger(s *Stage) *Merger {
	c := newCursor(s)
	return &Merger{s, c, newSink(s, c)}
}

// Merge adds what [Run.Result] returned, whose memory it may keep.
func (m *Merger) Merge(result []byte) (Part, error) {
	var r, rows codec.Reader
	r.Reset(result)
	part := Part{Tally: Tally{Bytes: r.Int(), InPlace: r.Int()}}
	for rows.Reset(r.Bytes()); rows.More(); {
		part.Unjoined = append(part.Unjoined, protocol.ReadDocument(&rows))
	}
	part.Items = m.sink.merge(&r)
	if err := errors.Join(r.End(), rows.End()); err != nil {
		return Part{}, fmt.Errorf("%w: %w", errBadResult, err)
	}
	return part, nil
}

// Pair adds a row that a node left unjoined, with a row of the partition that it names.
func (m *Merger) Pair(left, right *protocol.Row) {
	if !m.cursor.setLeft(left) || !m.cursor.setRight(right) {
		return
	}
	if l, ok := m.sink.(*list); ok {
		l.offer(Match{*left, *right})
	} else {
		m.sink.add()
	}
}

// Size returns about how many bytes the merger must hold until the end.
func (m *Merger) Size() int { return m.sink.size() }

// Ready takes the matches that need not wait for the end, as the stage has no
// order, and reports whether they reach its limit. They are valid until the
// merger's next call, and the bytes that they refer to for good.
func (m *Merger) Ready() (matches []Match, enough bool) {
	l, ok := m.sink.(*list)
	if !ok {
		return nil, false
	}
	matches, l.ready = l.ready, l.ready[:0]
	return matches, l.enough()
}

// Sorted yields the matches of a stage with an order, once all is merged.
func (m *Merger) Sorted() iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		o, ok := m.sink.(*sorted)
		if !ok {
			return
		}
		var r codec.Reader
		for _, e := range o.sort() {
			r.Reset(e.body())
			match := readMatch(&r, m.stage)
			if r.End() != nil {
				yield(Match{}, errBadResult)
				return
			}
			if !yield(match, nil) {
				return
			}
		}
	}
}

// Groups yields the groups of a grouped stage, once all is merged. If any of
// them cannot be computed, it yields only that error.
func (m *Merger) Groups() iter.Seq2[Group, error] {
	return func(yield func(Group, error) bool) {
		g, ok := m.sink.(*groups)
		if !ok {
			return
		}
		ranked, err := g.rank()
		if err != nil {
			yield(Group{}, err)
			return
		}
		keys := len(g.by)
		for _, e := range ranked.sort() {
			key, columns := e.body(), make([]value.Value, 0, keys+1+len(g.of))
			columns, _ = g.finish(columns, key, g.byKey[string(key)]) // it succeeded for rank
			count, _ := columns[keys].Int()
			if !yield(Group{columns[:keys:keys], count, columns[keys+1:]}, nil) {
				return
			}
		}
	}
}
