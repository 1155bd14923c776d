package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	blocksInFlight = 4 // enough to keep the nodes busy while a block waits for their disks
	orderTimeout   = 30 * time.Second
	catchUpPause   = 10 * time.Millisecond
)

// Existing says what a restore does where the cluster has a row with the key of
// one in the backup. It never touches the cluster's other rows.
type Existing uint8

const (
	// Refuse looks for such rows first, and if there is one writes nothing.
	Refuse Existing = iota
	// Keep leaves them as they are. It finishes a restore that was interrupted.
	Keep
	// Overwrite replaces them.
	Overwrite
)

// RestoreOptions qualify a restore. The zero value is safe.
type RestoreOptions struct {
	Existing Existing
	// Progress, if set, is told now and then how many of the backup's rows are done.
	Progress func(rows, of int64)
}

// Restored says what a restore did.
type Restored struct {
	Backup  Info
	Written int64    // rows
	Kept    int64    // rows that the cluster had already
	Expired int64    // rows whose time had run out since the backup
	Notes   []string // how tables that the cluster had already differ from the backup's
	Started bool     // it passed its checks, so a failure may have left a part in the cluster
}

// Restore verifies the whole backup in dir, and then creates its tables, writes
// its rows and builds its indexes. The client and the cluster must reach the same
// nodes. Tables that exist keep their settings.
func Restore(ctx context.Context, c *client.Client, cluster admin.Cluster, dir string, opts RestoreOptions) (Restored, error) {
	m, err := open(ctx, dir)
	if err != nil {
		return Restored{}, err
	}
	r := restoration{manifest: m, folder: os.DirFS(dir), client: c, cluster: cluster, opts: opts, done: Restored{Backup: m.info()}}
	err = r.run(ctx)
	return r.done, err
}

type restoration struct {
	*manifest
	folder  fs.FS
	client  *client.Client
	cluster admin.Cluster
	opts    RestoreOptions

	mu   sync.Mutex
	done Restored
}

func (r *restoration) run(ctx context.Context) error {
	topo, err := r.current(ctx)
	if err != nil {
		return err
	}
	indexes, err := r.missingIndexes(topo)
	if err != nil {
		return err
	}
	for i, t := range r.Tables {
		if _, exists := topo.Table(t.Name); exists && r.opts.Existing == Refuse {
			if err := r.checkVacant(ctx, i); err != nil {
				return err
			}
		}
	}

	r.done.Started = true
	if err := r.makeTables(ctx, topo); err != nil {
		return err
	}
	if topo, err = r.current(ctx); err != nil {
		return err
	}
	for i, t := range r.Tables {
		if err = r.pinCuts(ctx, topo, &t); err == nil {
			err = r.eachBlock(ctx, i, r.store)
		}
		if err != nil {
			return fmt.Errorf("%w, in table %q", err, t.Name)
		}
	}
	for _, spec := range indexes { // last, as building one costs less than keeping it up to date
		if err := r.cluster.CreateIndex(ctx, spec); err != nil {
			return fmt.Errorf("%w, building index %q of table %q", err, spec.Name, spec.Table)
		}
	}
	return nil
}

// current returns a topology with every change that was agreed before the call.
func (r *restoration) current(ctx context.Context) (*ring.Topology, error) {
	err := r.order(ctx, func(ctx context.Context) error {
		status, err := r.cluster.Status(ctx)
		for ; err == nil; wait.For(ctx, catchUpPause) {
			if err = r.client.Refresh(ctx); r.client.Topology().Epoch() >= status.Epoch {
				break
			}
		}
		return err
	})
	return r.client.Topology(), err
}

// order bounds a call to the cluster, which would otherwise wait for ever.
func (*restoration) order(ctx context.Context, give func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	return give(ctx)
}

func (r *restoration) note(format string, args ...any) {
	r.done.Notes = append(r.done.Notes, fmt.Sprintf(format, args...))
}

// eachBlock passes table i's rows to use, from several goroutines at once. They
// are valid until use returns.
func (r *restoration) eachBlock(ctx context.Context, i int, use func(context.Context, *client.Client, []row) error) error {
	c := r.client.Table(r.Tables[i].Name)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(blocksInFlight)
	for b, err := range blocks(r.folder, rowsName(i), r.Tables[i].File) {
		if err != nil || running.Err() != nil {
			if failure := group.Wait(); failure != nil {
				return failure
			}
			return errors.Join(ctx.Err(), err)
		}
		group.Go(func() error {
			defer b.release()
			return use(running, c, b.rows)
		})
	}
	return group.Wait()
}

// do runs an operation for each row that has not expired.
func do(ctx context.Context, c *client.Client, rows []row, op func(client.Item) client.Op) []client.Result {
	ops, now := make([]client.Op, 0, len(rows)), c.Now().UnixMilli()
	for i := range rows {
		if item, live := rows[i].item(now); live {
			ops = append(ops, op(item))
		}
	}
	return c.Do(ctx, ops)
}

// checkVacant fails if the cluster has one of table i's rows. It asks for each only if the table has any.
func (r *restoration) checkVacant(ctx context.Context, i int) error {
	name := r.Tables[i].Name
	if empty, err := isEmpty(ctx, r.client.Table(name)); empty || err != nil {
		return err
	}
	peek := func(item client.Item) client.Op { return client.PeekOp(item.Key, 0).At(item.Sort) }
	return r.eachBlock(ctx, i, func(ctx context.Context, c *client.Client, rows []row) error {
		for _, result := range do(ctx, c, rows, peek) {
			if result.Err == nil {
				return fmt.Errorf("%w, such as %.80q in table %q", ErrExists, result.Key, name)
			} else if !errors.Is(result.Err, client.ErrNotFound) {
				return result.Err
			}
		}
		return nil
	})
}

func isEmpty(ctx context.Context, c *client.Client) (bool, error) {
	for page, err := range c.Pages(ctx, protocol.ScanRequest{Limit: 1, NoValue: true}, false) {
		if err != nil || len(page.Rows) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (r *restoration) store(ctx context.Context, c *client.Client, rows []row) (err error) {
	var conditions []client.WriteOption
	if r.opts.Existing != Overwrite { // under Refuse too: a row may have come since the check
		conditions = append(conditions, client.IfAbsent())
	}
	results := do(ctx, c, rows, func(item client.Item) client.Op { return client.ItemOp(item, conditions...) })

	r.mu.Lock()
	defer r.mu.Unlock()
	done := &r.done
	done.Expired += int64(len(rows) - len(results))
	for i := range results {
		switch outcome := results[i].Err; {
		case outcome == nil:
			done.Written++
		case errors.Is(outcome, client.ErrConflict):
			done.Kept++
		case err == nil:
			err = outcome
		}
	}
	if r.opts.Progress != nil {
		r.opts.Progress(done.Written+done.Kept+done.Expired, done.Backup.Rows)
	}
	return err
}
