package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/stages"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	// A request ends at these bounds, so a query that is cancelled stops soon.
	scanPageBytes = 1 << 20
	scanPageTime  = 200 * time.Millisecond
	scanRowCost   = 32 // so that a page of tiny rows is bounded too
	buildPageRows = 4096

	scanCourtesy = 15
	maxScanWaits = 512 // ranges whose commits are waited for together
)

// reading is one request for a page. It reads as a Get does: as the primary,
// under leases, and with all that it saw committed before it answers.
type reading struct {
	*Set
	protocol.ScanRequest
	ctx      context.Context
	table    ring.Table
	page     protocol.ScanReply
	size     int
	began    time.Time
	courtesy wait.Courtesy
	passed   int // rows, since it last gave way
	full     bool
	err      error

	stage    *stages.Run
	building *ring.Index
	entries  []indexEntry
	lookup   *lookup

	epoch     uint64 // when it began; a range of a later term may lack rows among the candidates
	arrived   clock.Instant
	renewals  renewals // nil until a range lacks a lease
	committed outcomes
	waits     int
	counted   *replica // in page.Stored
}

func (s *Set) readPage(ctx context.Context, req protocol.ScanRequest) (protocol.ScanReply, error) {
	if err := s.Node.Await(ctx, req.Epoch, 0); err != nil {
		return protocol.ScanReply{}, err
	}
	if s.limits.readings.Acquire(ctx, 1) != nil {
		return protocol.ScanReply{}, ctx.Err()
	}
	defer s.limits.readings.Release(1)
	g := &reading{Set: s, ScanRequest: req, ctx: ctx, began: time.Now()}
	if !g.begin() {
		return protocol.ScanReply{Rest: g.Spans}, g.err
	}
	if g.page.Indexed = g.lookup != nil; g.page.Indexed {
		defer s.journal.endLookup(g.lookup)
	}
	var c chunk
	for _, span := range req.Spans {
		for ok := true; ok && !g.full && g.err == nil && span.Start < span.End; {
			span, ok = g.step(&c, span)
			g.full = g.full || ok && time.Since(g.began) > scanPageTime
		}
		if span.Start < span.End {
			g.page.Rest, g.full = append(g.page.Rest, span), g.full || g.Ordered
		}
	}
	if g.awaitCommits(); g.err == nil && g.stage != nil {
		partial, err := g.stage.Result()
		g.page.Partial, g.err = partial, refusal(err)
	}
	if g.err == nil && g.building != nil {
		g.err = s.putEntries(ctx, g.entries)
	}
	return g.page, g.err
}

// refusal marks an error that asking again would not mend.
func refusal(err error) error {
	if err == nil {
		return nil
	}
	return &transport.Error{Code: protocol.ErrRefused.Code, Text: err.Error()}
}

// begin reports whether there is anything to read.
func (g *reading) begin() (ok bool) {
	g.mu.RLock()
	t := g.topo
	g.mu.RUnlock()
	g.epoch = t.Epoch()
	if g.table, ok = t.TableByID(g.Table); !ok {
		return false
	}
	indexes := t.IndexesOf(g.Table)
	switch i := slices.IndexFunc(indexes, func(x ring.Index) bool { return x.ID == g.Build }); {
	case g.Build != 0 && i < 0:
		g.err = refusal(errors.New("the index has been dropped"))
	case g.Build != 0 && indexes[i].Global:
		g.building, g.Limit = &indexes[i], buildPageRows
	case g.Build != 0: // a node builds a local index by itself
		if g.journal.isBuilt(g.Build) {
			g.Spans = nil
		}
		return false
	case g.Stage != nil:
		stage, err := stages.Open(g.Stage, g.siblings)
		g.stage, g.err = stage, refusal(err)
	}
	if g.Lookup != nil && g.err == nil {
		g.lookup = g.lookUp(g.Lookup)
	}
	return g.err == nil
}

// step reads a chunk and consumes it.
func (g *reading) step(c *chunk, span ring.Span) (rest ring.Span, ok bool) {
	if rest, ok = g.readChunk(c, g.table, span); !ok {
		return rest, false
	}
	if g.Whole && rest.Start < rest.End {
		g.page.Oversize, rest.Start = append(g.page.Oversize, span), rest.End
	} else {
		g.consume(c)
	}
	if g.passed += c.passed; g.passed >= c.target {
		g.passed = 0
		g.courtesy.GiveWay(scanCourtesy)
	}
	return rest, true
}

// consume runs under no lock.
func (g *reading) consume(c *chunk) {
	g.page.Read += len(c.rows)
	g.full = g.Limit > 0 && g.page.Read >= g.Limit
	for i := range c.rows {
		switch row := &c.rows[i]; {
		case g.stage != nil:
			g.full = g.stage.Add(row) || g.full
		case g.building != nil:
			rowKey := append(g.table.AppendRowKey(nil, string(row.Key)), row.Sort...)
			if e, ok := entryOf(g.building, rowKey, &store.Row{Value: row.Value, Document: row.Document}); ok {
				g.entries = append(g.entries, e)
			}
		default:
			g.size += scanRowCost + len(row.Key) + len(row.Sort) + len(row.Value)
		}
	}
	if g.stage == nil && g.building == nil {
		g.page.Rows, c.bytes = append(g.page.Rows, c.rows...), c.bytes[len(c.bytes):] // the page keeps them
		g.full = g.full || g.size >= scanPageBytes
	}
}

// siblings implements [stages.Siblings].
func (g *reading) siblings(id uint32, key []byte) ([]protocol.Row, bool) {
	g.mu.RLock()
	table, ok := g.topo.TableByID(id)
	g.mu.RUnlock()
	if !ok || table.Ring != g.table.Ring {
		return nil, false
	}
	c := chunk{whole: true}
	rest, ok := g.readChunk(&c, table, table.PartitionSpan(string(key)))
	return c.rows, ok && rest.Start >= rest.End
}

// readChunk fills c from the start of a span, or its end, and returns what is
// left. It returns false if this node cannot serve that part.
func (g *reading) readChunk(c *chunk, table ring.Table, span ring.Span) (rest ring.Span, ok bool) {
	if c.reset(table, g.NoValue, g.Clock.Now()); g.inDemand() {
		c.target = briefChunkRows
	}
	if g.Limit > 0 && !c.whole {
		c.limit = g.Limit - g.page.Read
	}
	var grantors []*stream // of a range that lacks a lease
	g.leading(span.Start, func(r *replica) {
		p := r.primary
		if g.failed.Load() || p.phase != serving || p.stalled || r.Term > g.epoch || g.Reverse && span.End > r.End {
			return
		}
		if !g.leased(p, &g.arrived) {
			for i := range p.followers {
				if f := &p.followers[i]; f.standing != copying {
					grantors = append(grantors, f.stream)
				}
			}
			return
		}
		part := ring.Span{Start: span.Start, End: min(span.End, r.End)}
		if g.page.Indexed && !c.whole {
			rest, ok = g.readCandidates(c, r, part)
		} else {
			rest, ok = g.liveRows(r, part, g.Reverse, c.take)
		}
		if !g.Reverse {
			rest.End = span.End
		}
		if g.counted != r && !c.whole {
			g.counted, g.page.Stored = r, g.page.Stored+r.size.bytes+r.size.written
		}
		if len(p.pending) > 0 {
			if g.committed == nil {
				g.committed = make(outcomes, maxScanWaits)
			}
			g.await(r, []byte(span.Start), g.committed)
			g.waits++
		}
	})
	if g.waits == maxScanWaits {
		g.awaitCommits()
	}
	if len(grantors) > 0 && g.awaitLeases(grantors) {
		return g.readChunk(c, table, span)
	}
	if !ok {
		return span, false
	}
	return rest, true
}

// awaitLeases reports whether it is worth trying the grantors' range again.
func (g *reading) awaitLeases(grantors []*stream) (waited bool) {
	began := time.Now()
	if g.renewals == nil {
		g.renewals, waited = g.renewLeases(&g.arrived), true
	}
	for _, st := range grantors {
		waited = g.renewals.await(g.ctx, st) || waited
	}
	g.began = g.began.Add(time.Since(began)) // or on a slow link each page would end after one range
	return waited
}

// readCandidates is liveRows for only those that a local index has named.
func (g *reading) readCandidates(c *chunk, r *replica, span ring.Span) (rest ring.Span, ok bool) {
	candidates, ok := g.journal.candidates(g.lookup, span)
	if !ok {
		return span, false
	}
	keys := slices.All(candidates)
	if g.Reverse {
		keys = slices.Backward(candidates)
	}
	for _, key := range keys {
		left, ok := g.liveRows(r, ring.Span{Start: key, End: key + "\x00"}, false, c.take)
		switch {
		case ok && left.Start == left.End:
		case g.Reverse:
			return ring.Span{Start: span.Start, End: left.End}, ok
		default:
			return ring.Span{Start: key, End: span.End}, ok
		}
	}
	return ring.Span{Start: span.End, End: span.End}, true
}

func (g *reading) awaitCommits() {
	if failure := g.committed.wait(g.ctx.Done(), g.waits); failure != "" && g.err == nil {
		g.err = errors.New(failure)
	}
	g.committed, g.waits = nil, 0
}
