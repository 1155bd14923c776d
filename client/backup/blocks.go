package backup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// A file of rows is a run of blocks: a length, a checksum, and whole rows. Each
// checksum goes on from the one before, so a block is known to be sound, and in
// its place, before its rows are used.
const (
	headerSize = 8
	blockSize  = 256 << 10 // a block ends with the row that reaches this
	maxBlock   = 32 << 20  // leaves room for the largest row
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// rowsName is the file of the manifest's table i. A table's name may be no file name.
func rowsName(i int) string { return fmt.Sprintf("table-%d.rows", i) }

type row struct {
	key, sort, value []byte
	document         bool
	expires          int64 // cluster time in Unix milliseconds; 0 for never
}

// item returns the row as it is at a time, or false if it has expired by then.
func (r *row) item(now int64) (client.Item, bool) {
	item := client.Item{Key: string(r.key), Sort: client.SortKey(r.sort), Value: r.value, Document: r.document}
	if r.expires != 0 {
		item.TTL = time.Duration(min(r.expires-now, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	}
	return item, r.expires == 0 || r.expires > now
}

// check reports a row that a cluster would refuse.
func (r *row) check() error {
	q := protocol.Request{Op: protocol.OpPut, Key: string(r.key), Sort: string(r.sort), Value: r.value, TTL: r.expires}
	if r.document {
		q.Flags = protocol.Document
	}
	return q.Check()
}

// tally sums up a file of rows.
type tally struct {
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	Sum   uint32 `json:"crc32c"`
}

func (t *tally) addBlock(body []byte) {
	t.Bytes += headerSize + int64(len(body))
	t.Sum = crc32.Update(t.Sum, castagnoli, body)
}

type blockWriter struct {
	tally
	out   io.Writer
	block *codec.Writer
}

func newBlockWriter(out io.Writer) *blockWriter {
	w := &blockWriter{out: out, block: codec.NewWriter()}
	w.block.Buf = make([]byte, headerSize)
	return w
}

func (w *blockWriter) add(r row) error {
	w.block.Bytes(r.key)
	w.block.Bytes(r.sort)
	w.block.Bytes(r.value)
	w.block.Bool(r.document)
	w.block.Int(r.expires)
	if w.Rows++; len(w.block.Buf) < blockSize {
		return nil
	}
	return w.flush()
}

func (w *blockWriter) flush() error {
	block := w.block.Buf
	body := block[headerSize:]
	if len(body) == 0 {
		return nil
	}
	w.addBlock(body)
	binary.BigEndian.PutUint32(block, uint32(len(body)))
	binary.BigEndian.PutUint32(block[4:], w.Sum)
	w.block.Buf = block[:headerSize]
	_, err := w.out.Write(block)
	return err
}

// A block is one that has been read and found sound.
type block struct {
	rows []row
	body []byte // backs the rows
}

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

// release lets a later block have this one's memory.
func (b *block) release() { spareBlocks.Put(b) }

// blocks yields each block of a file, which the caller may keep until it releases
// it. It ends with an error unless the file is the one that the tally describes.
func blocks(folder fs.FS, name string, want tally) iter.Seq2[*block, error] {
	return func(yield func(*block, error) bool) {
		file, err := folder.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			err = damaged("%s is missing", name)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		defer file.Close()
		for r := (blockReader{in: file, name: name, want: want}); ; {
			b, err := r.next()
			if errors.Is(err, io.EOF) || !yield(b, err) || err != nil {
				return
			}
		}
	}
}

type blockReader struct {
	in        io.Reader
	name      string
	got, want tally
}

func (r *blockReader) next() (*block, error) {
	var header [headerSize]byte
	if n, err := io.ReadFull(r.in, header[:]); n == 0 && r.got == r.want {
		return nil, err
	} else if err != nil {
		return nil, r.unreadable(err)
	}
	at, size := r.got.Bytes, binary.BigEndian.Uint32(header[:])
	if size == 0 || int64(size) > min(maxBlock, r.want.Bytes-at) {
		return nil, damaged("%s has no valid block at byte %d", r.name, at)
	}
	b := spareBlocks.Get().(*block)
	body := slices.Grow(b.body[:0], int(size))[:size]
	if _, err := io.ReadFull(r.in, body); err != nil {
		return nil, r.unreadable(err)
	}
	if r.got.addBlock(body); r.got.Sum != binary.BigEndian.Uint32(header[4:]) {
		return nil, damaged("the block at byte %d of %s does not match its checksum", at, r.name)
	}

	rows := b.rows[:0]
	var in codec.Reader
	for in.Reset(body); in.More(); {
		rows = append(rows, row{in.Bytes(), in.Bytes(), in.Bytes(), in.Bool(), in.Int()})
	}
	if err := in.End(); err != nil {
		return nil, damaged("the block at byte %d of %s: %v", at, r.name, err)
	}
	r.got.Rows += int64(len(rows))
	b.rows, b.body = rows, body
	return b, nil
}

func (r *blockReader) unreadable(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged("%s is cut short, or is not the file that %s describes", r.name, manifestName)
	}
	return err
}
