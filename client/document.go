package client

import (
	"bytes"
	"context"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// A struct field without a msgpack tag goes by its json tag, so that types
// written for JSON fit the documents that were imported from it.
const fallbackTag = "json"

// PutDoc stores doc as a msgpack document, nested at most 128 deep. A struct's
// fields are named by their msgpack tags, their json tags, or their names.
func PutDoc[T any](ctx context.Context, c *Client, key string, doc T, opts ...WriteOption) error {
	value, err := Encode(doc)
	if err != nil {
		return err
	}
	q := write(protocol.OpPut, key, value, opts)
	q.Flags |= protocol.Document
	_, err = c.do(ctx, q)
	return err
}

// CallDoc is [Client.Call] for a handler whose argument and reply are documents.
func CallDoc[Reply, Arg any](ctx context.Context, c *Client, key, handler string, arg Arg) (reply Reply, err error) {
	raw, err := Encode(arg)
	if err == nil {
		raw, err = c.Call(ctx, key, handler, raw)
	}
	if err != nil {
		return reply, err
	}
	return Decode[Reply](Item{Key: key, Value: raw, Document: true})
}

// Encode returns doc as [PutDoc] would store it, for an [Item]'s Value.
func Encode[T any](doc T) ([]byte, error) {
	var value bytes.Buffer
	enc := msgpack.NewEncoder(&value)
	enc.SetCustomStructTag(fallbackTag)
	enc.UseCompactInts(true)
	if err := enc.Encode(doc); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return value.Bytes(), nil
}

// GetDoc reads a document into a T. A row of plain bytes is [ErrInvalid].
func GetDoc[T any](ctx context.Context, c *Client, key string) (doc T, err error) {
	item, err := c.GetItem(ctx, key)
	if err != nil {
		return doc, err
	}
	return Decode[T](item)
}

// Decode reads an item's document into a T, for callers that need its version too.
func Decode[T any](item Item) (doc T, err error) {
	if !item.Document {
		return doc, fmt.Errorf("%w: %.80q holds plain bytes, not a document; read it with Get", ErrInvalid, item.Key)
	}
	if err = codec.Check(item.Value, protocol.MaxDepth); err == nil {
		dec := msgpack.NewDecoder(bytes.NewReader(item.Value))
		dec.SetCustomStructTag(fallbackTag)
		err = dec.Decode(&doc)
	}
	if err != nil {
		return doc, fmt.Errorf("%w: document %.80q does not fit %T: %w", ErrInvalid, item.Key, doc, err)
	}
	return doc, nil
}
