// Package story acts out the demo: a cluster of real processes gains a node and
// loses one under checked load, and then every row is verified. All that it
// reports is measured.
package story

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/client/jsonl"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/local"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	// Grace is how long the demo's cluster waits for a dead node: far shorter
	// than usual, so that the rebuilding is part of the show.
	Grace = 2 * time.Second
	// dwell is how long load runs on a settled cluster in each step.
	dwell = time.Second

	// A table that splits by size is given a split size that cuts the input at
	// least this often, and a while to spread the parts over the nodes.
	splitParts     = 24
	minSplitSize   = 4 << 10
	spreadPatience = 20 * time.Second
)

// A Story is a running demo. Its steps are meant to be called in the order
// Load, Start, Steady, Join, Kill, Verify.
type Story struct {
	Cluster *local.Cluster
	Status  admin.Status // when the cluster last settled

	rows *Rows
	// app is the client under test: it knows one seed, and is told of no change.
	app    *client.Client
	load   *load
	stats  client.Stats // app's, at the end of the last step
	owners []string     // of rows.keys, at the end of the last step
}

// A Step is what happened while the cluster went through one change.
type Step struct {
	Tally
	Took             time.Duration // until the cluster had settled
	Moved, Refreshes uint64
	// Rehomed is the part of the input's Rows whose primary changed. ModN is the
	// same for the same keys, had each been at hash mod N in the list of nodes.
	Rows          int
	Rehomed, ModN float64
}

// Begin starts a cluster in a temporary folder. It fills in the settings of cfg.
func Begin(ctx context.Context, rows *Rows, strategy ring.Strategy, cfg local.Config) (*Story, error) {
	cfg.Settings = ring.Settings{Strategy: strategy, Grace: Grace}
	if strategy == ring.Ordered || strategy == ring.Dynamic {
		cfg.Settings.SplitSize = max(minSplitSize, rows.bytes/splitParts)
	}
	cluster, err := local.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &Story{Cluster: cluster, rows: rows}
	if s.Status, err = cluster.Settle(ctx); err == nil {
		s.app, err = client.Dial(ctx, cluster.Seeds()[:1], client.WithCredentials(cfg.Credentials))
	}
	if err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return s, nil
}

// Load imports the rows.
func (s *Story) Load(ctx context.Context) (jsonl.Imported, error) {
	return jsonl.Import(ctx, s.app, s.rows.input, s.rows.keyField, nil)
}

// Start starts the callers, once every node has ranges to serve.
func (s *Story) Start(ctx context.Context) (err error) {
	idle := func(n admin.NodeStatus) bool { return n.Share == 0 }
	splits := s.rows.bytes > minSplitSize*int64(len(s.Cluster.Nodes))
	for began := time.Now(); splits && slices.ContainsFunc(s.Status.Nodes, idle) && time.Since(began) < spreadPatience; {
		time.Sleep(dwell / 4)
		if s.Status, err = s.Cluster.Settle(ctx); err != nil {
			return err
		}
	}
	if s.owners, err = s.locate(ctx); err != nil {
		return err
	}
	if err := s.app.Refresh(ctx); err != nil { // the spreading is no part of the first step
		return err
	}
	s.stats = s.app.Stats()
	s.load = startLoad(ctx, s.app, s.rows)
	return nil
}

// Steady changes nothing.
func (s *Story) Steady(ctx context.Context) (Step, error) {
	return s.step(ctx, func() error { return nil })
}

// Join adds a node.
func (s *Story) Join(ctx context.Context) (Step, error) {
	return s.step(ctx, func() error {
		_, err := s.Cluster.Add(ctx)
		return err
	})
}

// Victim returns the node whose death is the hardest to bear: the Raft leader,
// which would otherwise be the one to arrange the failover.
func (s *Story) Victim() *local.Process {
	i := slices.IndexFunc(s.Cluster.Nodes, func(p *local.Process) bool { return p.Name == s.Status.Steward })
	return s.Cluster.Nodes[max(i, 0)]
}

// Kill ends a node for good, and waits until its copies are rebuilt.
func (s *Story) Kill(ctx context.Context, victim *local.Process) (Step, error) {
	return s.step(ctx, func() error { return s.Cluster.Destroy(victim) })
}

func (s *Story) step(ctx context.Context, change func() error) (Step, error) {
	before, began := slices.Clone(s.Cluster.Nodes), time.Now()
	err := change()
	if err != nil {
		return Step{}, err
	}
	if s.Status, err = s.Cluster.Settle(ctx); err != nil {
		return Step{}, err
	}
	step := Step{Took: time.Since(began), Rows: len(s.rows.keys)}
	if !wait.For(ctx, dwell) {
		return Step{}, ctx.Err()
	}
	owners, err := s.locate(ctx)
	if err != nil {
		return Step{}, err
	}
	var rehomed, modN float64
	after := s.Cluster.Nodes
	for i, key := range s.rows.keys {
		if owners[i] != s.owners[i] {
			rehomed++
		}
		if hash := xxh3.HashString(key); before[hash%uint64(len(before))] != after[hash%uint64(len(after))] {
			modN++
		}
	}
	step.Rehomed, step.ModN = rehomed/float64(len(owners)), modN/float64(len(owners))
	stats := s.app.Stats()
	step.Tally, step.Moved, step.Refreshes = s.load.take(), stats.Moved-s.stats.Moved, stats.Refreshes-s.stats.Refreshes
	s.stats, s.owners = stats, owners
	return step, nil
}

// locate asks a new client for each row's primary, leaving app to find out
// about changes by itself.
func (s *Story) locate(ctx context.Context) ([]string, error) {
	c, err := s.Cluster.Admin().Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	owners := make([]string, len(s.rows.keys))
	for i, key := range s.rows.keys {
		owners[i] = c.Owner(key).Name
	}
	return owners, nil
}

// Close stops the callers and the nodes, and removes their files.
func (s *Story) Close() error {
	err := s.app.Close()
	if s.load != nil {
		s.load.stop()
	}
	return errors.Join(err, s.Cluster.Close())
}
