package replica

import (
	"bytes"
	"context"
	"errors"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

// A learner lists its keys and versions, and its primary sends the rows that
// differ and deletes those that it lacks. So a node that returns fetches only
// what changed, however long it was away, and deletions need no tombstones.

const (
	// A page is what callers' writes may have to queue behind.
	pageBytes = 256 << 10
	pageRows  = 2048 // read under one hold of a range's lock

	// Copies give way to callers. While a node is in demand, the throttle counts
	// their bytes this many times over, and a row as at least this many: a small
	// one costs far more processor time than bandwidth.
	yieldFactor  = 2
	yieldRowCost = 8 << 10
)

type listRequest struct{ Spans []ring.Span }

// listing holds a learner's keys and versions in the next span asked for, up to End.
type listing struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag
	End      string
	Rows     []byte
}

// after returns the least key that is greater than key.
func after(key []byte) string { return string(key) + "\x00" }

func (s *Set) handleList(_ context.Context, req listRequest) (page []listing, err error) {
	size := 0
	for _, span := range req.Spans {
		out := codec.NewWriter()
		err := s.Store.Scan([]byte(span.Start), []byte(span.End), func(key []byte, row store.Row) bool {
			out.Bytes(key)
			if encodeVersion(out, row.Version); size+len(out.Buf) < pageBytes {
				return true
			}
			span.End = after(key)
			return false
		})
		if s.check(err) != nil {
			return nil, err
		}
		page = append(page, listing{End: span.End, Rows: out.Buf})
		if size += len(out.Buf); size >= pageBytes {
			break
		}
	}
	return page, nil
}

func (l *lesson) copyRows(ctx context.Context) error {
	unread := append([]ring.Span(nil), l.spans...)
	for len(unread) > 0 {
		page, err := listMethod.Call(ctx, l.Node.Link(l.learner.id, true), listRequest{unread})
		if err != nil {
			return err
		}
		for _, listed := range page {
			if len(unread) == 0 || listed.End <= unread[0].Start || listed.End > unread[0].End {
				return errors.New("the learner listed a span that it was not asked for")
			}
			if err := l.copySpan(ctx, ring.Span{Start: unread[0].Start, End: listed.End}, listed.Rows); err != nil {
				return err
			}
			if unread[0].Start = listed.End; listed.End == unread[0].End {
				unread = unread[1:]
			}
		}
	}
	return l.turnPage(ctx)
}

// theirs walks a learner's listing. Its key is nil at the end.
type theirs struct {
	in      codec.Reader
	key     []byte
	version ring.Version
}

func (t *theirs) next() {
	if t.key = nil; t.in.More() {
		t.key, t.version = t.in.Bytes(), decodeVersion(&t.in)
	}
}

// copySpan may work from an old listing: any row that has changed since then
// has reached the learner as a write.
func (l *lesson) copySpan(ctx context.Context, span ring.Span, listed []byte) error {
	var t theirs
	t.in.Reset(listed)
	t.next()
	for span.Start < span.End {
		var err error
		from := span.Start
		span.Start = span.End // unless a page ends sooner
		l.at(from, func(r *replica, f *follower) {
			span.Start, err = l.copyPage(r, f, ring.Span{Start: from, End: span.End}, &t)
		})
		if err == nil && l.unsent >= pageBytes {
			err = l.turnPage(ctx)
		}
		if err != nil {
			return err
		}
	}
	return t.in.Err()
}

// copyPage sends the differences in the first part of a span, and returns where it
// stopped. It leaves out the rows that went to the learner as writes, or it would
// never get to the end of a range that grows there faster than the throttle.
func (l *lesson) copyPage(r *replica, f *follower, span ring.Span, t *theirs) (next string, err error) {
	removeBefore := func(key []byte) {
		for ; t.key != nil && bytes.Compare(t.key, key) < 0; t.next() {
			l.send(r, &entry{kind: copied, key: t.key, action: remove})
		}
	}
	next, rows, attached := span.End, 0, ring.Version{Term: r.Term, Seq: f.since}
	err = l.Store.Scan([]byte(span.Start), []byte(span.End), func(key []byte, row store.Row) bool {
		removeBefore(key)
		listed := bytes.Equal(t.key, key)
		if (!listed || t.version != row.Version) && row.Version.Compare(attached) <= 0 {
			l.send(r, &entry{kind: copied, key: key, action: put, row: row})
		}
		if listed {
			t.next()
		}
		if rows++; rows < pageRows && l.unsent < pageBytes {
			return true
		}
		next = after(key)
		return false
	})
	if l.check(err) == nil {
		removeBefore([]byte(next))
	}
	return next, err
}

// turnPage waits for the learner and for the throttle.
func (l *lesson) turnPage(ctx context.Context) error {
	err := l.learner.stream.flush(ctx)
	if err == nil && l.learner.stream.room() == full {
		err = errors.New("the learner is out of room")
	}
	cost := l.unsent
	if l.inDemand() {
		cost = max(yieldFactor*cost, yieldRowCost*l.unsentRows)
	}
	for ; err == nil && !l.urgent && cost > 0; cost -= pageBytes {
		err = l.throttle.WaitN(ctx, min(cost, pageBytes))
	}
	l.unsent, l.unsentRows = 0, 0
	return err
}
