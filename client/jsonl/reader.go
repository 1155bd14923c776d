package jsonl

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onehop-go/onehop/transport/protocol"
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
	p        *packer
	keyField string
	records  int
	line     int // where the current record starts; 0 between records
	err      error
}

// NewReader reads UTF-8 text from r, and takes each record's key from the
// top-level field keyField, which must hold a string or a number.
func NewReader(r io.Reader, keyField string) *Reader {
	return &Reader{p: newPacker(newSource(r, chunkSize)), keyField: keyField}
}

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
		return r.fields()
	}
}

// fields packs the object that was just opened, and returns its key.
func (r *Reader) fields() (string, error) {
	var key string
	keyKind := jsontext.KindInvalid
	r.p.doc.Reset()
	err := r.p.container(mapHeader, func() error {
		if err := r.p.value(1); err != nil {
			return err
		}
		if string(r.p.text) != r.keyField {
			return r.p.value(1)
		}
		keyKind = r.p.peek()
		if err := r.p.value(1); err != nil {
			return err
		}
		switch keyKind {
		case jsontext.KindString:
			key = string(r.p.text)
		case jsontext.KindNumber:
			key = numberKey(r.p.text)
		default:
			return fmt.Errorf("the key field %q is %s; it must be a string or a number", r.keyField, describe(keyKind))
		}
		return nil
	})
	switch {
	case err != nil:
		return "", err
	case keyKind == jsontext.KindInvalid:
		return "", r.missingKey()
	case len(key) > protocol.MaxKey:
		return "", fmt.Errorf("the key field %q has %d bytes, and a key may have %d (%d KiB); choose a shorter field",
			r.keyField, len(key), protocol.MaxKey, protocol.MaxKey>>10)
	}
	return key, nil
}

// missingKey shows the record, as the usual cause is a misspelt field name.
func (r *Reader) missingKey() error {
	text, err := ToJSON(r.p.doc.Bytes())
	if err != nil {
		return err
	}
	return fmt.Errorf("the key field %q is missing from %#q; name a top-level field that every record has", r.keyField, brief(string(text)))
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
