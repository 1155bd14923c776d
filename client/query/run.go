package query

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/stages"
)

// An output takes either a query's matches or its groups.
type output struct {
	match func(stages.Match) error
	group func(stages.Group) error
}

// An execution is one run of a query.
type execution struct {
	Query
	out         output
	stage       *stages.Stage
	topo        *ring.Topology
	left, right ring.Table

	request protocol.ScanRequest // for the left table, but for the stage
	entries bool                 // each of the request's spans is one row
	merger  *stages.Merger
	waiting batch
	plan    Plan
}

func (q Query) run(ctx context.Context, out output) (Plan, error) {
	for {
		stage, err := q.compile(out.group != nil)
		if err != nil {
			return Plan{}, fmt.Errorf("%w: %w", client.ErrInvalid, err)
		}
		x := &execution{Query: q, out: out, stage: stage}
		if err = x.findTables(ctx); err != nil {
			return Plan{}, err
		}
		switch err = x.execute(ctx); {
		case errors.Is(err, errStopped):
			return x.plan, nil
		case errors.Is(err, client.ErrNoTable) && x.plan.Results == 0 && x.outdated():
			// The cached table was dropped, and may have been made anew.
		default:
			return x.plan, err
		}
	}
}

func (x *execution) findTables(ctx context.Context) error {
	var missing string
	find := func() bool {
		if x.topo = x.client.Topology(); x.topo == nil {
			return false
		}
		var ok bool
		missing = x.table
		if x.left, ok = x.topo.Table(missing); ok && x.join != nil {
			missing = x.join.table
			x.right, ok = x.topo.Table(missing)
		}
		return ok
	}
	// A topology comes from any node, and that one may be a step behind.
	const refreshes = 3
	for tries := 0; !find(); tries++ {
		if tries == refreshes {
			return fmt.Errorf("%w: %q; `demo-node table list` shows those that there are", client.ErrNoTable, missing)
		}
		if err := x.client.Refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) outdated() bool {
	now := x.client.Topology()
	_, hasLeft := now.TableByID(x.left.ID)
	_, hasRight := now.TableByID(x.right.ID)
	return !hasLeft || x.join != nil && !hasRight
}

func (x *execution) execute(ctx context.Context) error {
	if x.limit != nil && *x.limit == 0 {
		return nil
	}
	if x.partition != nil {
		x.request.Spans = []ring.Span{x.left.PartitionSpan(*x.partition)}
	} else if err := x.useIndex(ctx); err != nil {
		return err
	}
	if x.join != nil {
		if err := x.planJoin(ctx); err != nil {
			return err
		}
	}
	x.merger = stages.NewMerger(x.stage)
	if err := x.gather(ctx); err != nil {
		return err
	}
	for match, err := range x.merger.Sorted() {
		if err := emit(ctx, x, x.out.match, match, err); err != nil {
			return err
		}
	}
	for group, err := range x.merger.Groups() {
		if err := emit(ctx, x, x.out.group, group, err); err != nil {
			return err
		}
	}
	return nil
}

// gather runs the stage at the nodes, and merges what they send.
func (x *execution) gather(ctx context.Context) error {
	step := x.plan.begin("scan", x.describeScan())
	x.plan.Merge = x.describeMerge()
	indexed := false
	defer func() {
		if x.request.Lookup != nil && !indexed {
			x.plan.Index = ""
			x.plan.note("the index was not used: too many rows have those values, or the nodes are still building it")
		}
	}()
	read := func(req protocol.ScanRequest) (oversize []ring.Span, err error) {
		err = x.each(ctx, step, x.left, req, x.stage, x.merger, func(page client.Page, part stages.Part) error {
			indexed, oversize = indexed || page.Indexed, append(oversize, page.Oversize...)
			x.plan.JoinedInPlace += part.InPlace
			if err := x.flush(ctx); err != nil {
				return err
			}
			return x.postpone(ctx, part.Unjoined)
		})
		return oversize, err
	}
	var err error
	if x.entries {
		err = x.readIndexed(read)
	} else {
		_, err = read(x.request)
	}
	if err != nil {
		return err
	}
	return x.lookUp(ctx)
}

// each runs a stage on a table, adds each page to merger and to the step's
// counts, and then calls visit.
func (x *execution) each(ctx context.Context, step *Step, table ring.Table, req protocol.ScanRequest,
	stage *stages.Stage, merger *stages.Merger, visit func(client.Page, stages.Part) error,
) (err error) {
	if req.Stage, err = stage.Marshal(); err != nil {
		return fmt.Errorf("%w: %w", client.ErrInvalid, err)
	}
	req.Table = table.ID
	for page, err := range x.client.Table(table.Name).Pages(ctx, req, false) {
		if err != nil {
			return err
		}
		part, err := merger.Merge(page.Partial)
		if err != nil {
			return fmt.Errorf("node %s: %w", page.Node, err)
		}
		step.count(page, part.Items+len(part.Unjoined), len(page.Partial))
		if err := visit(page, part); err != nil {
			return err
		}
	}
	return nil
}

// flush passes on the matches that need not wait, and checks the room that the others take.
func (x *execution) flush(ctx context.Context) error {
	if int64(x.merger.Size()) > x.memory {
		what := "rows to order"
		if x.stage.Grouped {
			what = "groups"
		}
		return fmt.Errorf("%w: its %s take more than %s; narrow it with a condition or (for rows) a limit, or allow it more with --memory or Query.Memory",
			ErrTooLarge, what, humanize.IBytes(uint64(x.memory)))
	}
	ready, enough := x.merger.Ready()
	for _, match := range ready {
		if err := emit(ctx, x, x.out.match, match, nil); err != nil {
			return err
		}
	}
	if enough {
		return errStopped
	}
	return nil
}

func emit[T any](ctx context.Context, x *execution, to func(T) error, result T, err error) error {
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	x.plan.Results++
	return to(result)
}
