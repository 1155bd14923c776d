package protocol

import (
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
)

// EntryGrace is how long a global index keeps an entry after its row has
// changed. A lookup that is quicker than this cannot miss a row that moves
// from one of its terms to another.
const EntryGrace = 10 * time.Second

// ScanRequest asks for the rows of a table in some spans of row keys. The node
// takes the spans in the order given, and reads those that it is primary for,
// for a bounded time and size. It keeps nothing between requests.
type ScanRequest struct {
	Epoch uint64
	Table uint32
	Spans []ring.Span // each within one range

	// Ordered stops the node at the first span that it cannot finish, so that
	// the rows come before all of the reply's Rest.
	Ordered bool
	Reverse bool // each span is read from its end
	Limit   int  // of the rows that one reply reads; 0 for as many as fit
	NoValue bool // rows come without their values

	// Whole says that each span is a partition, to be read at one instant. One
	// that is too large for that is not read, and the reply lists it as Oversize.
	Whole bool `msgpack:",omitempty"`

	// Stage, if set, is the part of a query that runs at the node. The rows go
	// to it, and the reply has its result instead.
	Stage []byte
	// Lookup lets the node pass over rows that a local index rules out.
	Lookup *Lookup
	// Build is an index to enter the rows in. None are returned.
	Build uint32
}

// Lookup names some terms of a local index.
type Lookup struct {
	Index uint32
	Terms []ring.Span // each from Start up to, but not including, End
}

// ScanReply is one page.
type ScanReply struct {
	Rows Rows
	// Rest is what the node did not read, be it for lack of room or of
	// ownership, in the order of the request.
	Rest     []ring.Span
	Oversize []ring.Span `msgpack:",omitempty"`
	Partial  []byte      // the stage's result
	Read     int         // rows
	Indexed  bool        // the lookup was used
	Stored   int64       // about how many bytes the spans' ranges hold, in all tables of the ring
}

// Row is a row in a page.
type Row struct {
	Key, Sort []byte
	Value     []byte
	Term, Seq uint64
	TTL       int64
	Document  bool
}

// Write encodes the row but for Document, which a query's result has no need of.
func (row *Row) Write(w *codec.Writer) {
	w.Bytes(row.Key)
	w.Bytes(row.Sort)
	w.Bytes(row.Value)
	w.Uint(row.Term)
	w.Uint(row.Seq)
	w.Int(row.TTL)
}

// ReadDocument reads what [Row.Write] wrote, as a document that points into the input.
func ReadDocument(r *codec.Reader) Row {
	return Row{Key: r.Bytes(), Sort: r.Bytes(), Value: r.Bytes(), Term: r.Uint(), Seq: r.Uint(), TTL: r.Int(), Document: true}
}

// Rows travel as one binary value: for each, what [Row.Write] writes and then Document.
type Rows []Row

func (rows Rows) write(w *codec.Writer) {
	for i := range rows {
		rows[i].Write(w)
		w.Bool(rows[i].Document)
	}
}

// MarshalBinary encodes the rows.
func (rows Rows) MarshalBinary() ([]byte, error) {
	w := codec.NewWriter()
	rows.write(w)
	return w.Buf, nil
}

// EncodeMsgpack is MarshalBinary within a message, without the copy.
func (rows Rows) EncodeMsgpack(enc *msgpack.Encoder) error { return codec.Nest(enc, rows.write) }

// DecodeMsgpack is UnmarshalBinary within a message, which the rows then point into.
func (rows *Rows) DecodeMsgpack(dec *msgpack.Decoder) error {
	data, err := codec.Nested(dec)
	if err != nil {
		return err
	}
	return rows.UnmarshalBinary(data)
}

// UnmarshalBinary decodes rows, which then point into data.
func (rows *Rows) UnmarshalBinary(data []byte) error {
	var r codec.Reader
	*rows = nil
	for r.Reset(data); r.More(); {
		row := ReadDocument(&r)
		row.Document = r.Bool()
		*rows = append(*rows, row)
	}
	return r.End()
}
