package transport

import (
	"io"
	"net"
	"sync"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/wait"
)

// outbox gathers a connection's outgoing frames, so that one system call
// carries all that arrived during the one before.
type outbox struct {
	sock net.Conn
	in   io.Reader
	out  io.Writer
	wake wait.Signal

	mu      sync.Mutex
	written sync.Cond // a write has ended
	queued  *codec.Writer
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

// post has the write loop send what is queued. The caller holds mu.
func (o *outbox) post() {
	if o.claimed || len(o.queued.Buf) == 0 {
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
	if out := o.queued.Buf; len(out) > 0 {
		o.queued.Buf, o.claimed, o.writing = o.spare[:0], true, true
		o.writes++
		o.mu.Unlock()
		if _, err := o.out.Write(out); err != nil {
			o.sock.Close() // the read loop finds out, and cleans up
		}
		o.mu.Lock()
		if o.spare = nil; cap(out) <= max(maxKeptBuffer, 8*len(out)) { // a large one only while it is needed
			o.spare = out
		}
		o.written.Broadcast()
	}
	o.claimed, o.writing = false, false
	o.post()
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
