package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/stages"
	"github.com/onehop-go/onehop/transport/value"
)

const (
	// Past these, scanning the table is about as quick as fetching each row.
	maxEntries    = 100_000
	maxEntryBytes = 32 << 20

	// A slower lookup could miss a row that moves between two of its terms.
	entryPatience = protocol.EntryGrace / 2

	refreshPatience = time.Second
)

// useIndex narrows the request with the best index that fits, if any does.
func (x *execution) useIndex(ctx context.Context) error {
	if x.noIndex || len(x.where) == 0 {
		return nil
	}
	index, within, ok := x.chooseIndex()
	if !ok && x.refresh(ctx) {
		index, within, ok = x.chooseIndex()
	}
	switch {
	case !ok:
		return nil
	case !index.Global:
		x.plan.Index, x.request.Lookup = index.Name, &protocol.Lookup{Index: index.ID, Terms: within}
		return nil
	}
	spans, err := x.readEntries(ctx, index, within)
	if ctx.Err() != nil && err != nil {
		return err
	}
	if err != nil { // the table itself has the answer, or will fail in its turn
		x.plan.note("the index was given up for a scan: " + err.Error())
		return nil
	}
	x.plan.Index, x.request.Spans, x.entries = index.Name, spans, true
	return nil
}

// refresh reports whether there is a newer topology. Nothing else would tell a
// client that only queries of a new index, and beside a scan it costs little.
func (x *execution) refresh(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	if x.client.Refresh(ctx) != nil || x.outdated() { // the scan will find out why
		return false
	}
	known := x.topo.Epoch()
	x.topo = x.client.Topology()
	return x.topo.Epoch() > known
}

func (x *execution) chooseIndex() (best ring.Index, bestTerms terms, ok bool) {
	var bestMerit []int
	for _, index := range x.topo.IndexesOf(x.left.ID) {
		within := kinds(value.KindMissing, value.KindOther)
		for _, f := range x.stage.Filters {
			switch f.Field {
			case stages.Field{Side: stages.Left, Path: index.Field}:
				within = within.and(candidates(f))
			case stages.Field{Side: stages.Either, Path: index.Field}:
				x.plan.note(fmt.Sprintf("%s may be a field of either table; write %s for an index to serve it", shown(index.Field), shown(x.table+"."+index.Field)))
			}
		}
		// An index knows nothing of rows in which the field is missing or no scalar.
		if !index.Ready || !slices.Equal(within, within.and(kinds(value.KindNull, value.KindBytes))) {
			continue
		}
		if m := merit(index, within); !ok || slices.Compare(m, bestMerit) > 0 {
			best, bestTerms, bestMerit, ok = index, within.cut(), m, true
		}
	}
	return best, bestTerms, ok
}

// candidates returns the stored values that may pass a filter.
func candidates(f stages.Filter) terms {
	if f.Numeric { // an index has the text, which may start with a sign, a point or a digit
		return slices.Concat(terms(f.Within), textFrom('+', '9')).tidy()
	}
	return f.Within
}

// merit ranks an index without statistics: first by how narrow its terms look,
// and then by its kind. A global index spares nodes when few rows match, as is
// likely for single values; a local one spares a hop.
func merit(index ring.Index, within terms) []int {
	const open, bounded, single = 0, 1, 2
	narrow := single
	for _, s := range within {
		switch {
		case s.End == s.Start+"\x00":
		case len(s.Start) > 1 && len(s.End) > 1 && s.End[0] == s.Start[0]:
			narrow = min(narrow, bounded)
		default:
			narrow = open
		}
	}
	kind := 1
	switch {
	case index.Async:
		kind = 0
	case index.Global == (narrow == single):
		kind = 2
	}
	return []int{narrow, kind}
}

// cut widens a set to hold its values' terms, which an index cuts short.
func (t terms) cut() terms {
	cut := slices.Clone(t)
	for i, s := range cut {
		cut[i].Start = s.Start[:min(len(s.Start), value.MaxTerm)]
		if len(s.End) > value.MaxTerm {
			cut[i].End = s.End[:value.MaxTerm] + "\x00"
		}
	}
	return cut.tidy()
}

// readIndexed reads the rows that a global index has named. An atomic write may
// have changed one of them and added a row beside it, since the index was read.
// So it reads their whole partitions, but for those too large to read at one instant.
func (x *execution) readIndexed(read func(protocol.ScanRequest) (oversize []ring.Span, err error)) error {
	partitionOf := func(row ring.Span) ring.Span {
		key, _, _ := x.left.Split([]byte(row.Start))
		return x.left.PartitionSpan(string(key))
	}
	partitions := protocol.ScanRequest{Whole: true, Spans: []ring.Span{}}
	for _, row := range x.request.Spans {
		partitions.Spans = append(partitions.Spans, partitionOf(row))
	}
	partitions.Spans = slices.Compact(partitions.Spans)
	oversize, err := read(partitions)
	if err != nil || len(oversize) == 0 {
		return err
	}
	var rows protocol.ScanRequest
	for _, row := range x.request.Spans {
		if slices.Contains(oversize, partitionOf(row)) {
			rows.Spans = append(rows.Spans, row)
		}
	}
	_, err = read(rows)
	return err
}

// readEntries returns a span for each row that a global index has under some terms.
func (x *execution) readEntries(ctx context.Context, index ring.Index, within terms) ([]ring.Span, error) {
	kind := "global"
	if index.Async {
		kind = "asynchronous global"
	}
	step := x.plan.begin("index", fmt.Sprintf("read the %s index %s on %s", kind, shown(index.Name), shown(index.Field)))
	table, _ := x.topo.TableByID(index.ID)
	req := protocol.ScanRequest{Table: table.ID, Spans: []ring.Span{}, NoValue: true}
	for _, s := range within {
		req.Spans = append(req.Spans, ring.Span{Start: table.KeyStart(s.Start), End: table.KeyStart(s.End)})
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, entryPatience)
	defer cancel()
	var rowKeys []string
	for page, err := range x.client.Table(table.Name).Pages(ctx, req, false) {
		if err != nil {
			return nil, err
		}
		size := 0
		for _, entry := range page.Rows {
			rowKeys, size = append(rowKeys, string(entry.Sort)), size+len(entry.Key)+len(entry.Sort)
		}
		if step.count(page, len(page.Rows), size); len(rowKeys) > maxEntries || step.Bytes > maxEntryBytes {
			return nil, errors.New("too many rows have those values")
		}
	}
	if time.Since(start) > entryPatience {
		return nil, errors.New("reading it took too long")
	}
	slices.Sort(rowKeys)
	spans := make([]ring.Span, 0, len(rowKeys))
	for _, rowKey := range slices.Compact(rowKeys) {
		spans = append(spans, ring.Span{Start: rowKey, End: rowKey + "\x00"})
	}
	return spans, nil
}
