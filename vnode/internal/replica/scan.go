package replica

import (
	"bytes"
	"context"
	"errors"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/clock"
	"github.com/onehop-go/onehop/vnode/internal/store"
)

const (
	scanPageBytes = 1 << 20
	scanRowCost   = 32 // so that a page of tiny rows is bounded too
)

// handleScan reads a page as it would a row: as the primary, under leases,
// and with all that it saw committed before it answers.
func (s *Set) handleScan(ctx context.Context, req protocol.ScanRequest) (page protocol.ScanReply, err error) {
	if err := s.Node.Await(ctx, req.Epoch, 0); err != nil {
		return page, err
	}
	var arrived clock.Instant
	committed := make(outcomes, len(req.Spans))
	size, waits, now := 0, 0, s.Clock.Now()
	for _, span := range req.Spans {
		s.leading(span.Start, func(r *replica) {
			p := r.primary
			table, ok := s.topo.TableByID(req.Table)
			if !ok || size >= scanPageBytes || s.failed.Load() || p.phase != serving || p.stalled || !s.leased(p, &arrived) {
				return
			}
			from := span.Start
			next, ok := s.liveRows(r, ring.Span{Start: from, End: min(span.End, r.End)}, func(rowKey []byte, row store.Row) bool {
				if key, ok := table.PartitionKey(rowKey); ok {
					page.Rows = append(page.Rows, protocol.Row{
						Key: bytes.Clone(key), Value: append([]byte{}, row.Value...),
						Term: row.Version.Term, Seq: row.Version.Seq, TTL: remaining(row, now), Document: row.Document,
					})
					size += scanRowCost + len(key) + len(row.Value)
				}
				return size < scanPageBytes
			})
			if span.Start = next; !ok {
				err = errors.New(diskFailed)
			}
			if len(p.pending) > 0 {
				s.await(r, []byte(from), committed)
				waits++
			}
		})
		if span.Start < span.End {
			page.Rest = append(page.Rest, span)
		}
	}
	if failure := committed.wait(ctx.Done(), waits); failure != "" {
		err = errors.New(failure)
	}
	return page, err
}
