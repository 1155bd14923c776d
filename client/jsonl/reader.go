package jsonl

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/value"
)

// A RecordError is a record that cannot be stored as it is.
type RecordError struct {
	Record int // counted from 1
	Line   int // where the record starts
	Found  int // the line on which the fault showed; Line or later
	Err    error
}

func (e *RecordError) Error() string {
	if e.Found > e.Line {
		return fmt.Sprintf("line %d (record %d, read up to line %d): %v", e.Line, e.Record, e.Found, e.Err)
	}
	return fmt.Sprintf("line %d (record %d): %v", e.Line, e.Record, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// A Reader converts a stream of JSON objects to keyed documents. The objects
// may be one to a line, concatenated in any layout, or the elements of an array.
type Reader struct {
	p          *packer
	keyField   string
	sortFields []string
	sort       []byte
	records    int
	line       int // where the current record starts; 0 between records
	err        error
}

// NewReader reads UTF-8 text from r. It takes each record's key from keyField,
// and its sort key from sortFields, if any: from several, a tuple. Each must
// hold a string or a number, and may be nested, as in "customer.id".
func NewReader(r io.Reader, keyField string, sortFields ...string) *Reader {
	return &Reader{p: newPacker(newSource(r, chunkSize)), keyField: keyField, sortFields: sortFields}
}

// Sort returns the sort key of the record that [Reader.Next] returned last.
func (r *Reader) Sort() client.SortKey { return client.SortKey(r.sort) }

// Next returns the next record; doc is valid until the following call. The
// error is [io.EOF] at the end and otherwise a [*RecordError], and is final.
func (r *Reader) Next() (key string, doc []byte, err error) {
	if r.err != nil {
		return "", nil, r.err
	}
	r.line = 0
	if key, err = r.record(); err != nil {
		r.err = r.locate(err)
		return "", nil, r.err
	}
	r.records++
	return key, r.p.doc.Bytes(), nil
}

func (r *Reader) record() (string, error) {
	for {
		outside := r.p.in.StackDepth() == 0
		kind := r.p.peek()
		if _, err := r.p.in.ReadToken(); err != nil {
			return "", err
		}
		if kind == jsontext.KindEndArray || kind == jsontext.KindBeginArray && outside {
			continue
		}
		r.line = r.p.src.lineAt(r.p.in.InputOffset())
		if kind != jsontext.KindBeginObject {
			return "", fmt.Errorf("the record is %s; each must be a JSON object", describe(kind))
		}
		r.p.doc.Reset()
		if err := r.p.structure(kind, 0); err != nil {
			return "", err
		}
		return r.keys()
	}
}

// keys returns the key of the record that was just packed, and notes its sort key.
func (r *Reader) keys() (string, error) {
	v, err := r.field("key", r.keyField)
	if err != nil {
		return "", err
	}
	key := v.String()
	if len(key) > protocol.MaxKey {
		return "", fmt.Errorf("the key field %q has %d bytes, and a key may have %d (%d KiB); choose a shorter field",
			r.keyField, len(key), protocol.MaxKey, protocol.MaxKey>>10)
	}
	r.sort = r.sort[:0]
	for _, name := range r.sortFields {
		if v, err = r.field("sort key", name); err != nil {
			return "", err
		}
		if r.sort = v.Append(r.sort); len(r.sort) > protocol.MaxSort {
			return "", fmt.Errorf("the sort key field %q makes a sort key of %d bytes, and one may have %d; choose a shorter field",
				name, len(r.sort), protocol.MaxSort)
		}
	}
	return key, nil
}

func (r *Reader) field(role, name string) (value.Value, error) {
	v := value.Field(r.p.doc.Bytes(), name)
	switch v.Kind() {
	case value.KindText, value.KindNumber:
		return v, nil
	case value.KindMissing: // the usual cause is a misspelt name, so show the record
		text, err := ToJSON(r.p.doc.Bytes())
		return v, cmp.Or(err, fmt.Errorf("the %s field %q is missing from %#q; name a field that every record has", role, name, brief(string(text))))
	default:
		text, err := ToJSON(v.AppendMsgpack(nil))
		return v, cmp.Or(err, fmt.Errorf("the %s field %q is %s; it must be a string or a number", role, name, describe(jsontext.Value(text).Kind())))
	}
}

func (r *Reader) locate(err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	offset := r.p.in.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	}
	found := r.p.src.lineAt(offset)
	if r.line == 0 {
		r.line = found
	}
	return &RecordError{Record: r.records + 1, Line: r.line, Found: found, Err: explain(err)}
}

func describe(kind jsontext.Kind) string {
	switch kind {
	case jsontext.KindBeginObject:
		return "an object"
	case jsontext.KindBeginArray:
		return "an array"
	case jsontext.KindString, jsontext.KindNumber:
		return "a " + kind.String()
	default:
		return kind.String()
	}
}
