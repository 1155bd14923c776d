package stages

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/value"
)

// maxFanOut bounds the bytes of pairs that a node makes of one row. Past it the
// row goes to the client, which can stream them.
const maxFanOut = 4 << 20

// Siblings returns the rows of a partition of another table on the same ring,
// or false if they are not at hand, or too many. They must stay valid until
// the next call.
type Siblings func(table uint32, key []byte) (rows []protocol.Row, ok bool)

// AppendKey appends the partition key that a field's value names: text or bytes
// as they are, and a number as an import spells it. Other values name none.
func AppendKey(dst []byte, v value.Value) (key []byte, ok bool) {
	if v.Kind() == value.KindNumber {
		return v.AppendDecimal(dst), true
	}
	if v.Kind() != value.KindText && v.Kind() != value.KindBytes || len(v.Data()) > protocol.MaxKey {
		return dst, false
	}
	return append(dst, v.Data()...), true
}

// A joiner finds the rows that a row is paired with.
type joiner struct {
	*Join
	on       slot
	grouped  bool
	siblings Siblings
	small    protocol.Rows
	rest     *codec.Writer // the rows that are left to the client

	key, trimmed []byte
	// A partition's rows come together, so the last answer of siblings is kept.
	last struct {
		key       []byte
		rows      []protocol.Row
		asked, ok bool
	}
}

func newJoiner(s *Stage, c *cursor, siblings Siblings) (*joiner, error) {
	j := &joiner{Join: s.Join, on: c.slot(Field{Left, s.Join.On}), grouped: s.Grouped, siblings: siblings, rest: codec.NewWriter()}
	if err := j.small.UnmarshalBinary(j.Small); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return j, nil
}

func (j *joiner) unjoined() []byte {
	if j == nil {
		return nil
	}
	return j.rest.Buf
}

// pair joins the cursor's row, or leaves it to the client.
func (r *Run) pair() {
	j, left := r.join, &r.cursor.left
	var ok bool
	if j.key, ok = AppendKey(j.key[:0], r.cursor.value(j.on)); !ok {
		return
	}
	partners, ok := j.partners(left.row)
	if !ok || !j.grouped && len(partners) > 1 && r.sink.size()+fanOut(left.row, partners) > maxFanOut {
		j.leave(left)
		return
	}
	if !j.Sent {
		r.tally.InPlace++
	}
	for i := range partners {
		if r.cursor.setRight(&partners[i]) && r.sink.size() <= maxResult {
			r.sink.add()
		}
	}
}

// partners returns the partition that j.key names, if it is here.
func (j *joiner) partners(row *protocol.Row) ([]protocol.Row, bool) {
	if j.Sent {
		from, _ := slices.BinarySearchFunc(j.small, j.key, func(r protocol.Row, key []byte) int { return bytes.Compare(r.Key, key) })
		to := from
		for to < len(j.small) && bytes.Equal(j.small[to].Key, j.key) {
			to++
		}
		return j.small[from:to], true
	}
	if !j.Beside || j.siblings == nil || !bytes.Equal(j.key, row.Key) {
		return nil, false
	}
	if last := &j.last; !last.asked || !bytes.Equal(last.key, j.key) {
		last.key, last.asked = append(last.key[:0], j.key...), true
		last.rows, last.ok = j.siblings(j.Table, last.key)
	}
	return j.last.rows, j.last.ok
}

func fanOut(left *protocol.Row, partners []protocol.Row) (size int) {
	for i := range partners {
		size += len(left.Value) + len(partners[i].Value)
	}
	return size
}

// leave sends a row to the client unjoined: for groups, only its wanted fields.
func (j *joiner) leave(left *side) {
	if !j.grouped {
		left.row.Write(j.rest)
		return
	}
	j.trimmed = left.appendTrimmed(j.trimmed[:0])
	(&protocol.Row{Value: j.trimmed}).Write(j.rest)
}
