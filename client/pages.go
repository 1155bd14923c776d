package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
)

// Page is a node's reply to a scan, or in key order the part of one that lies
// in one range. Its Rest needs no attention: later pages cover it.
type Page struct {
	protocol.ScanReply
	Node string
}

// Pages is what scans, queries and index builds rest on; most programs want
// [Client.Scan]. It sends req to the owners of its spans, or of the whole table
// if they are nil, in parallel, until each span has been read exactly once. If
// one cannot be, it ends with an error. It fills in the epoch, and the table
// unless that is set. The spans must not overlap.
//
// If ordered, pages come in the order of row keys, or its reverse. With a limit
// as well, nothing is read ahead of the loop.
//
// The default deadline bounds the time for which one node may make no progress.
// The loop's body may take as long as it likes.
func (c *Client) Pages(ctx context.Context, req protocol.ScanRequest, ordered bool) iter.Seq2[Page, error] {
	return c.pages(ctx, ordered, func(ring.Table) (protocol.ScanRequest, error) { return req, nil })
}

// pages is [Client.Pages] for a request that depends on the table. It starts
// from the cached table, and starts again if that has been dropped and made anew.
func (c *Client) pages(ctx context.Context, ordered bool, request func(ring.Table) (protocol.ScanRequest, error)) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for {
			p, err := c.newPager(ctx, ordered, request)
			if err == nil {
				err = p.runHooked(ctx, yield)
				if now, ok := c.tableIn(c.Topology()); errors.Is(err, ErrNoTable) && !p.bound && ok && now.ID != p.table.ID {
					continue
				}
			}
			if err != nil {
				yield(Page{}, err)
			}
			return
		}
	}
}

// cachedTable returns the client's table, asking the cluster only if the cache lacks it.
func (c *Client) cachedTable(ctx context.Context) (ring.Table, error) {
	for {
		if table, ok := c.tableIn(c.Topology()); ok {
			return table, nil
		}
		if err := c.findTable(ctx); err != nil {
			return ring.Table{}, err
		}
	}
}

// pager is one run of [Client.Pages]. Its state belongs to the loop's
// goroutine; each request has a goroutine that only sends it and waits.
type pager struct {
	backlog
	c     *Client
	req   protocol.ScanRequest
	bound bool // to this table: the request names it, or a page has been yielded

	answers chan answer
	asking  int
	calls   sync.WaitGroup
}

// failures counts the requests to a node since the last that got anywhere.
type failures struct {
	tries int
	spent time.Duration
}

// answer is the outcome of one request.
type answer struct {
	lane  *lane
	asked []ring.Span
	page  Page
	err   error
	took  time.Duration
}

func (c *Client) newPager(ctx context.Context, ordered bool, request func(ring.Table) (protocol.ScanRequest, error)) (*pager, error) {
	table, err := c.cachedTable(ctx)
	if err != nil {
		return nil, err
	}
	req, err := request(table)
	if err != nil {
		return nil, err
	}
	p := &pager{c: c, req: req, bound: req.Table != 0, answers: make(chan answer, maxAsking)}
	if p.bound {
		var ok bool
		if table, ok = c.Topology().TableByID(req.Table); !ok {
			return nil, c.noTable()
		}
	}
	whole := table.Span()
	if p.loose = slices.Clone(req.Spans); req.Spans == nil {
		p.loose = []ring.Span{whole}
	}
	if slices.ContainsFunc(p.loose, func(s ring.Span) bool { return s.Start < s.End && !within(s, whole) }) {
		return nil, fmt.Errorf("%w: a span lies outside table %q, which may have been dropped and made anew", ErrInvalid, table.Name)
	}
	p.req.Table, p.req.Ordered = table.ID, ordered
	p.table, p.ordered, p.reverse = table, ordered, req.Reverse
	p.whole = req.Stage != nil || req.Build != 0
	p.sparing = ordered && req.Limit > 0
	return p, nil
}

func (p *pager) run(ctx context.Context, yield func(Page, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer p.calls.Wait()
	defer cancel()
	for {
		if err := p.askAll(ctx); err != nil || p.asking == 0 {
			return err
		}
		a := <-p.answers
		p.asking--
		if err := p.take(ctx, a); err != nil {
			return err
		}
		ready := p.ready()
		if !p.sparing { // so that the nodes work while the loop's body does
			if err := p.askAll(ctx); err != nil {
				return err
			}
		}
		for _, page := range ready {
			if err := ctx.Err(); err != nil {
				return incomplete(err)
			}
			if p.bound = true; !yield(page, nil) {
				return nil
			}
		}
	}
}

// askAll sends as many requests as there is room for.
func (p *pager) askAll(ctx context.Context) error {
	v := p.c.view.Load()
	if !p.unread() {
		return nil
	}
	if _, ok := v.topo.TableByID(p.table.ID); !ok {
		return p.c.noTable()
	}
	for _, l := range p.due(v.topo, maxAsking-p.asking) {
		req, past := p.req, l.failures
		req.Epoch, req.Spans = v.topo.Epoch(), p.draw(l)
		p.asking++
		p.calls.Go(func() {
			a := p.c.ask(ctx, v, l.owner, req, past)
			a.lane = l
			p.answers <- a
		})
	}
	return nil
}

// ask sends one request. If that fails, it waits a little for a new topology.
func (c *Client) ask(ctx context.Context, v *view, owner ring.NodeID, req protocol.ScanRequest, past failures) answer {
	method := protocol.Scan
	if c.relayed {
		method = protocol.RelayScan
	}
	member := slices.IndexFunc(v.topo.Members(), func(m ring.Member) bool { return m.ID == owner })
	link, start, patience := c.link(v, member), time.Now(), attemptPatience+past.spent
	if _, ok := ctx.Deadline(); !ok {
		patience = min(patience, c.timeout)
	}
	attempt, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	a := answer{asked: req.Spans, page: Page{Node: v.topo.Members()[member].Name}}
	a.page.ScanReply, a.err = method.Call(attempt, link, req)
	switch {
	case errors.Is(a.err, protocol.ErrRefused):
		return a
	case a.err != nil:
	case !partOf(a.page.Rest, req.Spans):
		a.err = transport.ErrMalformed
	case slices.Equal(a.page.Rest, req.Spans):
		a.err = errors.New("it cannot serve its ranges")
	default:
		return a
	}
	if past.tries > 0 || len(a.page.Rest) == 0 { // the first refusal is most often a lease being renewed
		c.doubt(link)
	}
	wait := min(time.Duration((past.tries+1)*(past.tries+1))*time.Millisecond, maxPause)
	if attempt.Err() != nil {
		wait = maxPause // time for the refresh, or the next attempt waits even longer on the same node
	}
	_ = c.pause(ctx, v, wait)                      // take sees why
	a.took = min(time.Since(start), patience+wait) // a process that was suspended has not been waiting
	return a
}

// take files an answer. It returns an error only if the scan cannot go on.
func (p *pager) take(ctx context.Context, a answer) error {
	l := a.lane
	l.asked = nil
	if a.err == nil {
		l.failures = failures{}
		p.loose = append(p.loose, a.page.Rest...)
		return p.hold(l, a.asked, a.page)
	}
	if errors.Is(a.err, protocol.ErrRefused) {
		return fmt.Errorf("%w: %w", ErrInvalid, a.err)
	}
	l.tries, l.spent = l.tries+1, l.spent+a.took
	p.loose = append(p.loose, a.asked...)
	stop := ctx.Err()
	if _, ok := ctx.Deadline(); p.c.ctx.Err() != nil {
		stop = ErrClosed
	} else if !ok && stop == nil && l.spent >= p.c.timeout {
		stop = context.DeadlineExceeded
	}
	if stop != nil {
		return incomplete(fmt.Errorf("%w: node %s: %w", stop, a.page.Node, a.err))
	}
	return nil
}

func incomplete(why error) error {
	return fmt.Errorf("%w: the scan is incomplete: %w", ErrUnavailable, why)
}

func within(s, outer ring.Span) bool { return outer.Start <= s.Start && s.End <= outer.End }

// partOf reports whether each span of rest lies in one that was asked, in the same order.
func partOf(rest, asked []ring.Span) bool {
	for _, s := range rest {
		i := slices.IndexFunc(asked, func(outer ring.Span) bool { return within(s, outer) })
		if i < 0 || s.End <= s.Start {
			return false
		}
		asked = asked[i:]
	}
	return true
}
