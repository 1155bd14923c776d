package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	// An attempt waits this long on a live connection, and each later one as much longer.
	attemptPatience = 2 * time.Second
	// A dial goes on in the background after this, while the call looks for a new owner.
	dialPatience = 100 * time.Millisecond
	maxPause     = 50 * time.Millisecond
	// Redirects followed with no pause, before a loop is suspected.
	maxQuickRounds = 3
	maxClockError  = 2000 // milliseconds
)

// call is one request, through all its attempts.
type call struct {
	request protocol.Request
	reply   protocol.Reply
	err     error // why the latest attempt got no answer; in the end, the outcome
	round   *round
	tooLong int // if not 0, a row's value of this length or more is dropped
	dropped bool

	link       *transport.Link // of the latest attempt, or of the next if redirected
	redirected bool
	conn       *transport.Conn // nil if the latest attempt was not sent
	ticket     transport.Ticket
}

// Receive implements [transport.Receiver].
func (k *call) Receive(body *codec.Reader, err error) {
	if k.err = err; err == nil {
		k.reply.Decode(body)
		if k.dropped = k.tooLong > 0 && len(k.reply.Value) >= k.tooLong && k.reply.Status == protocol.OK; k.dropped {
			k.reply.Value = nil
		}
		k.reply.Value = append([]byte{}, k.reply.Value...)
		k.err = body.End()
	}
	k.round.leave()
}

// round waits for one attempt of each of several calls.
type round struct {
	waiting atomic.Int32
	done    chan struct{}
}

func newRound() *round { return &round{done: make(chan struct{}, 1)} }

func (r *round) leave() {
	if r.waiting.Add(-1) == 0 {
		r.done <- struct{}{}
	}
}

// complete sees calls through to an outcome each.
func (c *Client) complete(ctx context.Context, r *round, calls []*call) {
	age := time.Since(c.born)
	c.requests.Add(uint64(len(calls)))
	if slices.ContainsFunc(calls, func(k *call) bool { return k.request.Op != protocol.OpGet }) {
		c.writers.begin(calls, age)
		defer c.writers.end(calls)
	}
	if err := ctx.Err(); err != nil {
		c.giveUp(calls, err)
		return
	}
	if c.hasty() {
		var cancel context.CancelFunc
		ctx, cancel = c.bounded(ctx, c.born.Add(age))
		defer cancel()
	}
	if v, open := c.attempt(ctx, r, calls, attemptPatience); len(open) > 0 {
		c.retry(ctx, r, v, open, c.born.Add(age))
	}
}

// hasty reports whether the default deadline falls within a first attempt, which
// then needs a timer of its own: a connection's patience is counted in coarse ticks.
func (c *Client) hasty() bool { return c.timeout < attemptPatience }

func (c *Client) retry(ctx context.Context, r *round, v *view, open []*call, start time.Time) {
	ctx, cancel := c.bounded(ctx, start)
	defer cancel()
	for n := 1; len(open) > 0; n++ {
		wait := min(time.Duration(n*n)*time.Millisecond, maxPause)
		if n <= maxQuickRounds && !slices.ContainsFunc(open, func(k *call) bool { return !k.redirected }) {
			wait = 0
		} else if slices.ContainsFunc(open, func(k *call) bool { return errors.Is(k.err, transport.ErrTimeout) }) {
			wait = maxPause // time for the refresh, or the next attempt waits even longer on the same node
		}
		if err := c.pause(ctx, v, wait); err != nil {
			c.giveUp(open, err)
			return
		}
		c.retries.Add(uint64(len(open)))
		v, open = c.attempt(ctx, r, open, attemptPatience+time.Since(start))
	}
}

// attempt sends each call once, and returns those that need another try.
func (c *Client) attempt(ctx context.Context, r *round, calls []*call, patience time.Duration) (v *view, open []*call) {
	v = c.view.Load()
	if v.topo == nil {
		c.doubt(nil)
		return v, calls
	}
	table, ok := c.tableIn(v.topo)
	if !ok {
		return v, c.awaitTable(ctx, calls)
	}
	if calls = c.dropOrphans(calls, table); len(calls) == 0 {
		return v, nil
	}
	kind := protocol.KindRow
	if c.relayed {
		kind = protocol.KindRelay
	}
	var failed map[*transport.Link]error // so that a batch waits only once for each bad node
	r.waiting.Store(int32(len(calls)) + 1)
	for _, k := range calls {
		if !k.redirected || k.request.Epoch <= v.topo.Epoch() {
			k.link = c.link(v, v.topo.Route(table, k.request.Key))
			k.request.Epoch = v.topo.Epoch()
		}
		k.round, k.conn, k.redirected, k.request.Table = r, nil, false, table.ID
		err := failed[k.link]
		if err == nil {
			err = k.send(ctx, kind, patience, len(calls) > 1)
		}
		if err != nil {
			if failed == nil {
				failed = map[*transport.Link]error{}
			}
			failed[k.link] = err
			k.Receive(nil, err)
		}
	}
	r.leave()
	r.wait(ctx, func() {
		for _, k := range calls {
			if k.conn != nil && k.conn.Cancel(k.ticket) {
				k.Receive(nil, transport.ErrTimeout)
			}
		}
	})
	for _, k := range calls {
		if !c.settle(v, k) {
			open = append(open, k)
		}
	}
	return v, open
}

// dropOrphans ends the writes that may have landed in an earlier table of the
// same name, of which no node can tell, and returns the other calls.
func (c *Client) dropOrphans(calls []*call, table ring.Table) []*call {
	orphan := func(k *call) bool { return k.landed() && k.request.Table != table.ID }
	if !slices.ContainsFunc(calls, orphan) {
		return calls
	}
	for _, k := range calls {
		if orphan(k) {
			k.err = fmt.Errorf("%w: table %q was dropped and made anew meanwhile", ErrOutcomeUnknown, table.Name)
		}
	}
	return slices.DeleteFunc(slices.Clone(calls), orphan)
}

// awaitTable returns the calls, or ends them if there is no such table.
func (c *Client) awaitTable(ctx context.Context, calls []*call) []*call {
	err := c.findTable(ctx)
	if !errors.Is(err, ErrNoTable) {
		return calls
	}
	for _, k := range calls {
		if k.err = err; k.landed() {
			c.giveUp([]*call{k}, nil)
		}
	}
	return nil
}

func (k *call) send(ctx context.Context, kind transport.Kind, patience time.Duration, together bool) (err error) {
	conn := k.link.Ready()
	if conn == nil {
		dialling, cancel := context.WithTimeout(ctx, dialPatience)
		defer cancel()
		if conn, err = k.link.Conn(dialling); err != nil {
			return err
		}
	}
	k.ticket, err = conn.Send(ctx, transport.Call{
		Kind: kind, Body: &k.request, Receiver: k, Patience: patience,
		Shared: k.request.Op == protocol.OpGet, Slow: k.request.Op != protocol.OpGet, Batched: together, Awaited: !together,
	})
	if err == nil {
		k.conn = conn
	}
	return err
}

// wait calls cancel if ctx ends first, and that must make all the rest leave.
func (r *round) wait(ctx context.Context, cancel func()) {
	if ended := ctx.Done(); ended != nil {
		select {
		case <-r.done:
			return
		case <-ended:
			cancel()
		}
	}
	<-r.done
}

// settle reads an attempt's outcome, and reports whether it is the call's.
func (c *Client) settle(v *view, k *call) bool {
	q, p := &k.request, &k.reply
	if k.err != nil {
		if k.conn != nil {
			k.mayHaveLanded()
		}
		c.doubt(k.link)
		return false
	}
	if p.Epoch > v.topo.Epoch() {
		c.heardOf(p.Epoch, k.link)
	}
	if p.Time != 0 && max(p.Time-q.ID.Sent, q.ID.Sent-p.Time) > maxClockError {
		c.writers.learnTime(p.Time, time.Since(c.born))
	}
	switch p.Status {
	case protocol.OK:
	case protocol.NotFound:
		k.err = ErrNotFound
	case protocol.Conflict:
		k.err = ErrConflict
	case protocol.Invalid:
		k.err = fmt.Errorf("%w: %s", ErrInvalid, p.Value)
	case protocol.Full:
		k.err = fmt.Errorf("%w: %s", ErrFull, p.Value)
	case protocol.Failed:
		k.err = fmt.Errorf("%w: %s", ErrHandler, p.Value)
	case protocol.NoHandler:
		k.err = fmt.Errorf("%w: node %s has none named %q; add it to its Config.Handlers", ErrNoHandler, p.Value, q.Handler)
	case protocol.NoTable:
		k.err = c.noTable() // the view is behind, and its next may have a new table of that name
		return false
	case protocol.Moved:
		c.moved.Add(1)
		k.link = c.pool.Link(string(p.Value), transport.Identity{Cluster: v.topo.Cluster(), Node: p.Owner})
		k.redirected, q.Epoch, k.err = true, p.Epoch, errMoving
	case protocol.Stale:
		if k.err = errStale; k.landed() {
			c.giveUp([]*call{k}, nil)
			return true
		}
		q.ID.Sent = p.Time // no earlier attempt is abroad, so the write may start afresh
	case protocol.InDoubt:
		k.mayHaveLanded()
		fallthrough
	case protocol.Busy:
		k.err = fmt.Errorf("node at %s: %s", k.link.Addr, p.Value)
		c.doubt(k.link)
	}
	return p.Status < protocol.Moved
}

var (
	errMoving = errors.New("the key's range is moving")
	errStale  = errors.New("the cluster no longer remembers whether the write was applied")
)

func (k *call) landed() bool { return k.request.Flags&protocol.Repeat != 0 }

func (k *call) mayHaveLanded() {
	if k.request.Op != protocol.OpGet {
		k.request.Flags |= protocol.Repeat
	}
}

// giveUp ends calls that have no answer, with all that is known of why.
func (c *Client) giveUp(calls []*call, cause error) {
	c.stale.mu.Lock()
	refreshing := c.stale.err
	c.stale.mu.Unlock()
	for _, k := range calls {
		err := ErrUnavailable
		if k.landed() {
			err = ErrOutcomeUnknown
		}
		for _, why := range []error{cause, k.err, refreshing} {
			if why != nil {
				err = fmt.Errorf("%w: %w", err, why)
			}
		}
		k.err = err
	}
}
