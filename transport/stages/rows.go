package stages

import (
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// A Match is a row of a query's result. Right is set by a join.
type Match struct{ Left, Right protocol.Row }

// writeMatch encodes the cursor's row or pair.
func (c *cursor) writeMatch(w *codec.Writer, s *Stage) {
	left := *c.left.row
	if s.Trimmed {
		c.scratch = c.left.appendTrimmed(c.scratch[:0])
		left = protocol.Row{Key: left.Key, Value: c.scratch}
	}
	left.Write(w)
	if s.Join != nil {
		c.right.row.Write(w)
	}
}

func readMatch(r *codec.Reader, s *Stage) Match {
	m := Match{Left: protocol.ReadDocument(r)}
	if s.Join != nil {
		m.Right = protocol.ReadDocument(r)
	}
	return m
}

// A list is the sink for matches in no order. It takes the first that come, up
// to the limit. At a merger they wait in it only until they are passed on.
type list struct {
	stage   *Stage
	cursor  *cursor
	encoded *codec.Writer // at a node
	ready   []Match       // at a merger
	taken   int
}

func newList(s *Stage, c *cursor) *list {
	return &list{stage: s, cursor: c, encoded: codec.NewWriter()}
}

func (l *list) enough() bool { return l.stage.Limit > 0 && l.taken >= l.stage.Limit }
func (l *list) size() int    { return len(l.encoded.Buf) }
func (l *list) full() bool   { return l.enough() || l.size() >= fullOfRows }

func (l *list) add() {
	if !l.enough() {
		l.cursor.writeMatch(l.encoded, l.stage)
		l.taken++
	}
}

func (l *list) write(w *codec.Writer) { w.Buf = append(w.Buf, l.encoded.Buf...) }

func (l *list) merge(r *codec.Reader) (n int) {
	for ; r.More(); n++ {
		l.offer(readMatch(r, l.stage))
	}
	return n
}

func (l *list) offer(m Match) {
	if !l.enough() {
		l.ready = append(l.ready, m)
		l.taken++
	}
}
