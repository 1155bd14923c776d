package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
)

const (
	maxBatchBytes = 2 << 20
	// Writes do not wait for a learner that is copying, so one this far behind starts over.
	maxLearnerBacklog = 64 << 20
	bytesPerTick      = 1 << 20 // a large batch gets more time before it counts as stalled
	// Nobody waits for a learner that is copying, so its writes gather up to this, or for a tick.
	lazyBatchBytes = 64 << 10
	resendPause    = 25 * time.Millisecond
)

// item is an entry in a stream, or only a place in it.
type item struct {
	key     string
	order   ring.Version
	data    []byte
	reached func(error) // if set, hears once the item is acknowledged or given up
}

// stream carries the entries of all ranges to one follower, in order. One
// batch is in flight, and the next gathers meanwhile. An entry is sent again
// until it is acknowledged or the follower is dropped from its range.
type stream struct {
	set     *Set
	to      ring.NodeID
	ctx     context.Context
	carrier carrier
	stuck   wait.Signal // the batch needs the stream's goroutine
	batch   []item      // in flight

	mu    sync.Mutex
	queue []item
	due   bool // the queue is to be sent as soon as it can

	backlog  atomic.Int64  // bytes
	awaited  atomic.Bool   // some range waits for it
	sending  atomic.Bool   // set and cleared under mu
	crowding atomic.Uint32 // the follower's room, at its last acknowledgement
	waited   atomic.Int64  // ticks since the last acknowledgement, while sending

	lease  atomic.Pointer[clock.Instant] // when it ends
	asking atomic.Bool                   // a batch is wanted for its lease, even an empty one
}

// carrier takes batches to a follower.
type carrier interface {
	// launch sends a batch, unless that would mean waiting. Its outcome is then
	// reported by delivered and land, or by stuck.
	launch([]item) bool
	// gather may wait for more items, and add them to a batch that was not launched.
	gather(*stream)
	// deliver sends a batch, and waits until the follower has it for good.
	deliver(context.Context, []item) error
}

func (s *Set) newStream(ctx context.Context, to ring.NodeID, c carrier) *stream {
	st := &stream{set: s, to: to, ctx: ctx, carrier: c, stuck: wait.NewSignal()}
	st.lease.Store(new(clock.Instant))
	s.running.Go(func() {
		for st.stuck.Wait(ctx) {
			st.topUp()
			c.gather(st)
			st.transmit()
			st.land()
		}
	})
	return st
}

// enqueue adds an item. The caller sees to it that the pump runs.
func (st *stream) enqueue(it item) {
	lazy := st.backlog.Add(int64(len(it.data))) < lazyBatchBytes && !st.awaited.Load()
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.queue = append(st.queue, it); !lazy {
		st.makeDue()
	}
}

func (st *stream) makeDue() {
	if !st.due && !st.sending.Load() {
		st.set.pump.streams.add(st)
	}
	st.due = true
}

// hurry has what is queued sent.
func (st *stream) hurry() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.queue) > 0 {
		st.makeDue()
		st.set.pump.want()
	}
}

func (st *stream) send(it item) {
	st.enqueue(it)
	st.hurry()
}

// mark returns a channel that hears once all that was sent before is acknowledged, or the stream breaks.
func (st *stream) mark() <-chan error {
	reached := make(chan error, 1)
	st.send(item{reached: func(err error) { reached <- err }})
	return reached
}

// flush waits for a mark.
func (st *stream) flush(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-st.mark():
		return err
	}
}

// start sends what is queued, unless a batch is in flight.
func (st *stream) start() {
	st.mu.Lock()
	idle := !st.sending.Load() && (st.due || st.asking.Load()) && st.ctx.Err() == nil
	if idle {
		st.sending.Store(true)
		st.batch, st.queue, st.due = st.queue, st.batch[:0], false
	}
	st.mu.Unlock()
	if idle && (st.backlog.Load() > bytesPerTick || !st.carrier.launch(st.batch)) {
		st.stuck.Send()
	}
}

// topUp adds what is queued to the batch, and reports whether there was any.
func (st *stream) topUp() (grown bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.batch, grown = append(st.batch, st.queue...), len(st.queue) > 0
	clear(st.queue)
	st.queue, st.due = st.queue[:0], false
	return grown
}

// land ends the batch in flight, and starts the next.
func (st *stream) land() {
	st.waited.Store(0)
	clear(st.batch)
	asked := st.asking.Swap(false)
	st.mu.Lock()
	st.sending.Store(false)
	st.mu.Unlock()
	if asked {
		st.set.parked.wake()
	}
	st.start()
}

func (st *stream) delivered(items []item) {
	st.waited.Store(0)
	st.set.acknowledge(st, items)
	st.release(items, nil)
}

// transmit returns when each item of the batch is acknowledged or no longer wanted.
func (st *stream) transmit() {
	for failing := false; ; {
		n, size := 0, 0
		for ; n < len(st.batch) && size < maxBatchBytes; n++ {
			size += len(st.batch[n].data)
		}
		if !failing {
			st.waited.Add(-int64(size / bytesPerTick))
		}
		err := st.carrier.deliver(st.ctx, st.batch[:n])
		if failing = err != nil; !failing {
			st.delivered(st.batch[:n])
			if st.batch = slices.Delete(st.batch, 0, n); len(st.batch) == 0 {
				return
			}
			continue
		}
		st.topUp()
		st.batch = slices.DeleteFunc(st.batch, func(it item) bool {
			if st.wanted(it) {
				return false
			}
			st.release([]item{it}, err)
			return true
		})
		if len(st.batch) == 0 && !st.awaited.Load() || !wait.For(st.ctx, resendPause) {
			return
		}
	}
}

func (st *stream) release(items []item, err error) {
	size := 0
	for _, it := range items {
		if size += len(it.data); it.reached != nil {
			it.reached(err)
		}
	}
	st.backlog.Add(-int64(size))
}

func (st *stream) wanted(it item) (wanted bool) {
	st.set.leading(it.key, func(r *replica) {
		f := r.primary.follower(st)
		wanted = f != nil && r.Term == it.order.Term && f.since <= it.order.Seq
	})
	return wanted
}

// tick reports whether the stream is stalled.
func (st *stream) tick() bool {
	if st.hurry(); st.sending.Load() && st.awaited.Load() {
		st.waited.Add(1)
	}
	return st.stalled()
}

func (st *stream) stalled() bool { return st.awaited.Load() && st.waited.Load() >= stallTicks }
