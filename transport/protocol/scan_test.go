package protocol_test

import (
	"reflect"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

var someRows = protocol.Rows{
	{Key: []byte("a"), Sort: []byte("s"), Value: make([]byte, 300), Term: 1, Seq: 2, TTL: 3},
	{Key: []byte("b"), Sort: []byte("t"), Value: []byte{0x80}, Document: true},
}

func TestRowsOfAPageAreOneBinaryValue(t *testing.T) {
	type plainPage struct {
		Rows []byte
		Read int
	}
	for _, rows := range []protocol.Rows{nil, someRows} {
		w := codec.NewWriter()
		if err := codec.Marshal(w, protocol.ScanReply{Rows: rows, Read: 7}); err != nil {
			t.Fatal(err)
		}
		var plain plainPage
		want, _ := rows.MarshalBinary()
		if err := msgpack.Unmarshal(w.Buf, &plain); err != nil || string(plain.Rows) != string(want) || plain.Read != 7 {
			t.Fatalf("the library reads %+v, %v", plain, err)
		}
		again, _ := msgpack.Marshal(plain)
		for _, data := range [][]byte{w.Buf, again} {
			if page, err := codec.Unmarshal[protocol.ScanReply](data); err != nil || !reflect.DeepEqual(page.Rows, rows) || page.Read != 7 {
				t.Errorf("got %+v, %v", page, err)
			}
		}
	}
}

func FuzzPage(f *testing.F) {
	w := codec.NewWriter()
	if err := codec.Marshal(w, protocol.ScanReply{Rows: someRows}); err != nil {
		f.Fatal(err)
	}
	f.Add(w.Buf)
	f.Fuzz(func(t *testing.T, data []byte) {
		page, err := codec.Unmarshal[protocol.ScanReply](data)
		if err != nil {
			return
		}
		w := codec.NewWriter()
		if err := codec.Marshal(w, page); err != nil {
			t.Fatal(err)
		}
		if again, err := codec.Unmarshal[protocol.ScanReply](w.Buf); err != nil || !reflect.DeepEqual(again.Rows, page.Rows) {
			t.Errorf("%+v came back as %+v, %v", page.Rows, again.Rows, err)
		}
	})
}
