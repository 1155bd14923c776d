package client

import (
	"context"
	"slices"
	"time"

	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// GetMany returns the keys' values in their order, with nil where there is no
// row. It asks all owners at once. Each read is linearizable, but together
// they are no snapshot. An error is a [*BatchError].
func (c *Client) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	values, start := make([][]byte, len(keys)), time.Now()
	var left []int
	for first := 0; first < len(keys); first += protocol.MaxGets {
		end := min(len(keys), first+protocol.MaxGets)
		if len(left) < protocol.MaxGets {
			left = c.getTogether(ctx, keys[:end], values, first, left)
		} else {
			left = appendRun(left, first, end)
		}
	}
	if len(left) == 0 {
		return values, nil
	}
	if len(keys) <= windowRows { // one default deadline for both
		var cancel context.CancelFunc
		ctx, cancel = c.bounded(ctx, start)
		defer cancel()
	}
	return values, c.batch(ctx, len(left),
		func(i int) protocol.Request { return protocol.Request{Key: keys[left[i]]} },
		func(i int, p *protocol.Reply) { values[left[i]] = p.Value })
}

func appendRun(indexes []int, from, to int) []int {
	for i := from; i < to; i++ {
		indexes = append(indexes, i)
	}
	return indexes
}

// fanOut is the reusable state of getTogether.
type fanOut struct {
	round  *round
	shares []share // by index of member
	asked  []*share
}

// share is one node's keys.
type share struct {
	protocol.Gets
	at     []int // each key's place among all; in the end, those with no answer
	values [][]byte
	round  *round
	link   *transport.Link
	conn   *transport.Conn
	ticket transport.Ticket
	err    error
}

// getTogether makes one attempt at the keys from first on, in one frame for each
// owner. It adds to left those that get no answer, for ordinary calls to see through.
func (c *Client) getTogether(ctx context.Context, keys []string, values [][]byte, first int, left []int) []int {
	v := c.view.Load()
	table, ok := c.tableIn(v.topo)
	if !ok || c.relayed || len(c.hooks) > 0 || ctx.Err() != nil {
		return appendRun(left, first, len(keys))
	}
	if c.hasty() {
		var cancel context.CancelFunc
		ctx, cancel = c.bounded(ctx, time.Now())
		defer cancel()
	}
	f, ok := c.fanOuts.Get().(*fanOut)
	if !ok {
		f = &fanOut{round: newRound()}
	}
	defer c.fanOuts.Put(f)
	f.shares, f.asked = slices.Grow(f.shares[:0], len(v.links))[:len(v.links)], f.asked[:0]
	before := len(left)
	for i := first; i < len(keys); i++ {
		if len(keys[i]) > protocol.MaxKey {
			left = append(left, i)
			continue
		}
		member := v.topo.Route(table, keys[i])
		s := &f.shares[member]
		if s.Keys, s.at = append(s.Keys, keys[i]), append(s.at, i); len(s.at) == 1 {
			s.Epoch, s.Table, s.values, s.round, s.link = v.topo.Epoch(), table.ID, values, f.round, v.links[member]
			f.asked = append(f.asked, s)
		}
	}

	f.round.waiting.Store(int32(len(f.asked)) + 1)
	for _, s := range f.asked {
		call := transport.Call{Kind: protocol.KindGets, Body: &s.Gets, Receiver: s, Patience: attemptPatience}
		var err error // s.err is the receiver's from here on
		if s.conn = s.link.Ready(); s.conn != nil {
			s.ticket, err = s.conn.Send(ctx, call)
		}
		if s.conn == nil || err != nil {
			s.conn = nil
			f.round.leave()
		}
	}
	f.round.leave()
	f.round.wait(ctx, func() {
		for _, s := range f.asked {
			if s.conn != nil && s.conn.Cancel(s.ticket) {
				s.Receive(nil, transport.ErrTimeout)
			}
		}
	})
	for _, s := range f.asked {
		if s.err != nil {
			c.doubt(s.link)
		} else if s.Epoch > v.topo.Epoch() {
			c.heardOf(s.Epoch, s.link)
		}
		left = append(left, s.at...)
		clear(s.Keys)
		*s = share{Gets: protocol.Gets{Keys: s.Keys[:0]}, at: s.at[:0]}
	}
	c.requests.Add(uint64(len(keys) - first - (len(left) - before)))
	return left
}

// Receive implements [transport.Receiver]. The values share one allocation.
func (s *share) Receive(body *codec.Reader, err error) {
	defer s.round.leave()
	if s.err = err; err != nil {
		return
	}
	body.Reset(slices.Clone(body.Rest()))
	body.Fields(len(s.at))
	unanswered := s.at[:0]
	for _, i := range s.at {
		var p protocol.Reply
		switch p.Decode(body); {
		case body.Err() != nil || p.Status > protocol.NotFound:
			unanswered = append(unanswered, i)
		case p.Status == protocol.OK:
			s.values[i] = p.Value
		}
		s.Epoch = max(s.Epoch, p.Epoch)
	}
	s.at = unanswered
}
