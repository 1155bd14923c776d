package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/onehop-go/onehop/ring"
)

const (
	maxQueuedParcels = 256     // for one peer; then they are dropped, and Raft sends them again
	maxBatchBytes    = 4 << 20 // in one Send, unless one message is larger

	// A Send may take sendTimeout, and longer in proportion to its size.
	sendTimeout        = 2 * time.Second
	sendTimeoutPerByte = time.Microsecond
)

// parcel is an encoded message.
type parcel struct {
	data     []byte
	snapshot bool
}

// outbox keeps a slow peer from delaying the node or the other peers.
type outbox struct {
	ledger *Ledger
	cfg    Config

	mu     sync.Mutex
	queues map[ring.NodeID][]parcel // a peer has a key exactly while a goroutine serves it
}

func newOutbox(l *Ledger, cfg Config) *outbox {
	return &outbox{ledger: l, cfg: cfg, queues: map[ring.NodeID][]parcel{}}
}

// post queues p, and reports whether there was room.
func (o *outbox) post(to ring.NodeID, p parcel) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue, served := o.queues[to]
	if len(queue) >= maxQueuedParcels {
		return false
	}
	o.queues[to] = append(queue, p)
	if !served {
		o.ledger.running.Go(func() { o.serve(to) })
	}
	return true
}

func (o *outbox) serve(to ring.NodeID) {
	for o.ledger.ctx.Err() == nil {
		b := o.take(to)
		if len(b.msgs) == 0 {
			return
		}
		ctx, cancel := context.WithTimeout(o.ledger.ctx, sendTimeout+time.Duration(b.bytes)*sendTimeoutPerByte)
		err := o.cfg.Send(ctx, to, b.msgs)
		cancel()
		if err != nil {
			o.cfg.Logger.Debug("ledger cannot reach a peer", "peer", to, "err", err)
		}
		if err != nil || b.snapshot {
			// This fails only when the ledger has stopped.
			_ = o.ledger.submit(o.ledger.ctx, func(n *node) { n.reportSent(to, b.snapshot, err == nil) })
		}
	}
}

type batch struct {
	msgs     [][]byte
	bytes    int
	snapshot bool
}

// take returns a peer's next batch. An empty one ends the peer's service.
func (o *outbox) take(to ring.NodeID) (b batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queues[to]
	if len(queue) == 0 {
		delete(o.queues, to)
		return b
	}
	for _, p := range queue {
		if len(b.msgs) > 0 && b.bytes+len(p.data) > maxBatchBytes {
			break
		}
		b = batch{append(b.msgs, p.data), b.bytes + len(p.data), b.snapshot || p.snapshot}
	}
	o.queues[to] = queue[len(b.msgs):]
	return b
}
