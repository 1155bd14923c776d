package transport

import (
	"io"
	"net"
	"sync"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/wait"
)

// A buffer with this much in it takes no more frames. One that kept growing would
// copy a queue of large values several times over.
const segmentSize = 256 << 10

// largeBuffers are those that were sealed, and have been written.
var largeBuffers sync.Pool // of *[]byte

// worthKeeping keeps a huge buffer only for as long as it is needed.
func worthKeeping(buf []byte) bool { return cap(buf) <= max(maxKeptBuffer, 8*len(buf)) }

// outbox gathers a connection's outgoing frames, so that one system call
// carries all that arrived during the one before.
type outbox struct {
	sock net.Conn
	in   io.Reader
	out  io.Writer
	wake wait.Signal

	mu      sync.Mutex
	written sync.Cond // a write has ended
	sealed  [][]byte  // full buffers, which go before queued
	queued  *codec.Writer
	unsent  int // bytes in both
	spare   []byte
	claimed bool // somebody has undertaken to write what is queued
	writing bool
	writes  uint64 // begun so far
}

func (o *outbox) init(sock net.Conn) {
	o.sock, o.wake, o.queued = sock, wait.NewSignal(), codec.NewWriter()
	o.in, o.out = Quick(sock)
	o.written.L = &o.mu
}

// add queues a frame, and returns its size. The caller holds mu.
func (o *outbox) add(kind Kind, call uint32, body Message) int {
	if len(o.queued.Buf) >= segmentSize {
		o.sealed, o.queued.Buf = append(o.sealed, o.queued.Buf), nil
		if buf, ok := largeBuffers.Get().(*[]byte); ok {
			o.queued.Buf = *buf
		}
	}
	size := headerSize + appendFrame(o.queued, kind, call, body)
	o.unsent += size
	return size
}

// post has the write loop send what is queued. The caller holds mu.
func (o *outbox) post() {
	if o.claimed || o.unsent == 0 {
		return
	}
	o.claimed = true
	o.wake.Send()
}

// write sends what is queued from the calling goroutine, which saves a
// handoff. The caller holds mu, which is released meanwhile.
func (o *outbox) write() {
	if o.writing {
		return // that writer posts the rest
	}
	if o.unsent > 0 {
		sealed, last := o.sealed, o.queued.Buf
		o.sealed, o.queued.Buf, o.unsent, o.claimed, o.writing = nil, o.spare[:0], 0, true, true
		o.writes++
		o.mu.Unlock()
		for _, buf := range sealed {
			if o.put(buf); worthKeeping(buf) {
				largeBuffers.Put(new(buf[:0]))
			}
		}
		o.put(last)
		o.mu.Lock()
		if o.spare = nil; worthKeeping(last) {
			o.spare = last
		}
		o.written.Broadcast()
	}
	o.claimed, o.writing = false, false
	o.post()
}

func (o *outbox) put(buf []byte) {
	if _, err := o.out.Write(buf); err != nil {
		o.sock.Close() // the read loop finds out, and cleans up
	}
}

// writeLoop calls gather before each write, to let more senders join it.
func (o *outbox) writeLoop(done <-chan struct{}, gather func()) {
	for {
		select {
		case <-done:
			return
		case <-o.wake:
		}
		gather()
		o.mu.Lock()
		o.write()
		o.mu.Unlock()
	}
}
