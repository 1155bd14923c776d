// Package plan says, with no cluster, what adding or removing nodes would move
// under each way of partitioning, and how even the result would be. onehop's own
// strategies run on the planner that clusters use.
//
// It counts one copy of each key, and does not include the evening out by
// measured load that a cluster does afterwards.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/onehop-go/onehop/ring"
)

const (
	maxNodes = 2048 // before and after: planning more takes many seconds

	heaviestKeys = 10 // how many a report lists
	fewKeys      = 20 // up to this many are all listed
)

// Config is a change to compare. Nodes are numbered from 0; the highest numbers
// join or leave.
type Config struct {
	Nodes       int // before the change
	Add, Remove int // exactly one is above 0

	// Keys are the rows to place, with distinct names. Without any, the load is
	// taken to be even and the figures are exact.
	Keys []Key
	// Integers makes "hash mod N" take each key, a whole number, as its own hash.
	Integers bool

	Partitions int   // of the fixed strategy; 1,024 by default
	SplitSize  int64 // of range and dynamic, for keys with sizes; by default a 16th of a node's share
}

// Key is a partition key and its load. Keys count equally if none has a size.
type Key struct {
	Name     string  `json:"key"`
	Bytes    int64   `json:"bytes,omitempty"`
	Requests float64 `json:"requests,omitempty"`
}

// Report compares the schemes. Shares are parts of 1.
type Report struct {
	Before   int      `json:"nodes_before"`
	After    int      `json:"nodes_after"`
	Keys     int      `json:"keys"`
	Bytes    float64  `json:"bytes,omitempty"`
	Requests float64  `json:"requests,omitempty"`
	Integers bool     `json:"integers,omitempty"`
	Minimum  float64  `json:"minimum"` // the share that must move for an even cluster to stay even
	Schemes  []Scheme `json:"schemes"`
	Heaviest []Heavy  `json:"heaviest,omitempty"` // or every key, if there are few
}

// Scheme is how one way of partitioning takes the change.
type Scheme struct {
	Name        string  `json:"name"`
	Ranges      int     `json:"ranges"` // afterwards
	Moved       float64 `json:"moved"`  // the share of the bytes, or of the keys if they have no sizes
	OverMinimum float64 `json:"over_minimum"`
	Data        Spread  `json:"data"`
	Requests    *Spread `json:"requests,omitempty"`
}

// Spread is how a load lies on the nodes.
type Spread struct {
	FullestBefore float64   `json:"fullest_before"` // over the mean
	FullestAfter  float64   `json:"fullest_after"`
	Before        []float64 `json:"before"` // each node's share
	After         []float64 `json:"after"`
}

// Heavy is a key, and where each scheme puts it.
type Heavy struct {
	Key
	Share float64         `json:"share"` // of the bytes or of the requests, whichever is more
	Nodes map[string]Move `json:"nodes"` // by scheme
}

// Move is a key's node before and after the change.
type Move struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Validate reports what is wrong with the change, leaving aside the keys.
func (c Config) Validate() error {
	switch {
	case c.Nodes < 1 || c.Nodes > maxNodes:
		return fmt.Errorf("plan: cannot start from %d nodes; use 1 to %d", c.Nodes, maxNodes)
	case c.Add < 0 || c.Remove < 0 || (c.Add > 0) == (c.Remove > 0):
		return errors.New("plan: there must be one change; either add or remove at least one node")
	case c.Add > maxNodes-c.Nodes:
		return fmt.Errorf("plan: cannot add %d nodes to %d; end with at most %d", c.Add, c.Nodes, maxNodes)
	case c.Remove >= c.Nodes:
		return fmt.Errorf("plan: cannot remove %d of %d nodes; keep at least one", c.Remove, c.Nodes)
	}
	return cmp.Or(
		ring.Settings{Strategy: ring.Fixed, Partitions: c.Partitions}.Validate(),
		ring.Settings{Strategy: ring.Ordered, SplitSize: c.SplitSize}.Validate(),
	)
}

func checkKeys(keys []Key) error {
	seen := make(map[string]bool, len(keys))
	for _, k := range keys {
		switch {
		case len(k.Name) > maxKey:
			return fmt.Errorf("plan: key %.24q... is %d bytes long; use at most %d", k.Name, len(k.Name), maxKey)
		case k.Bytes < 0 || k.Requests < 0 || math.IsNaN(k.Requests) || math.IsInf(k.Requests, 0):
			return fmt.Errorf("plan: key %.64q has %d bytes and %v requests; use numbers from 0 up", k.Name, k.Bytes, k.Requests)
		case seen[k.Name]:
			return fmt.Errorf("plan: key %.64q is given twice; add up its loads", k.Name)
		}
		seen[k.Name] = true
	}
	return nil
}

// Compare works out the change under every scheme. The same Config always gives
// the same Report.
func Compare(c Config) (*Report, error) {
	if err := cmp.Or(c.Validate(), checkKeys(c.Keys)); err != nil {
		return nil, err
	}
	r := &Report{Before: c.Nodes, After: c.Nodes + c.Add - c.Remove, Keys: len(c.Keys), Integers: c.Integers}
	r.Minimum = float64(c.Add+c.Remove) / float64(max(r.Before, r.After))
	for _, k := range c.Keys {
		r.Bytes += float64(k.Bytes)
		r.Requests += k.Requests
	}
	if c.SplitSize != 0 && r.Bytes == 0 {
		return nil, errors.New("plan: a split size needs keys with sizes; give those, or leave it out")
	}
	if c.Integers && len(c.Keys) == 0 {
		return nil, errors.New("plan: there are no keys to take as integers; give some")
	}

	ch := change{Config: c, before: r.Before, after: r.After, bytes: r.Bytes}
	listed := r.listHeaviest(c.Keys)
	for _, scheme := range schemes {
		o, err := scheme.run(ch)
		if err != nil {
			return nil, err
		}
		r.Schemes = append(r.Schemes, r.summarise(scheme.name, ch, o))
		for i, key := range listed {
			r.Heaviest[i].Nodes[scheme.name] = o.pieces[key].Move
		}
	}
	return r, nil
}

// listHeaviest fills in r.Heaviest, and returns the index of each among the keys.
func (r *Report) listHeaviest(keys []Key) (listed []int) {
	share := func(i int) float64 {
		if r.Bytes == 0 && r.Requests == 0 {
			return 1 / float64(len(keys))
		}
		return max(part(float64(keys[i].Bytes), r.Bytes), part(keys[i].Requests, r.Requests))
	}
	if len(keys) > fewKeys && r.Bytes == 0 && r.Requests == 0 {
		return nil
	}
	for i := range keys {
		listed = append(listed, i)
	}
	slices.SortStableFunc(listed, func(a, b int) int { return cmp.Compare(share(b), share(a)) })
	if len(listed) > fewKeys {
		listed = listed[:heaviestKeys]
	}
	for _, i := range listed {
		r.Heaviest = append(r.Heaviest, Heavy{Key: keys[i], Share: share(i), Nodes: map[string]Move{}})
	}
	return listed
}

func part(amount, total float64) float64 {
	if total == 0 {
		return 0
	}
	return amount / total
}

func (r *Report) summarise(name string, c change, o outcome) Scheme {
	s := Scheme{Name: name, Ranges: o.ranges}
	s.Data, s.Moved = c.spread(o.pieces, func(i int) float64 { return o.pieces[i].size })
	s.OverMinimum = s.Moved / r.Minimum
	if r.Requests > 0 {
		requests, _ := c.spread(o.pieces, func(i int) float64 { return c.Keys[i].Requests })
		s.Requests = &requests
	}
	return s
}

// spread adds up a load by node, and returns the share of it that moves too.
func (c change) spread(pieces []piece, load func(i int) float64) (s Spread, moved float64) {
	s.Before, s.After = make([]float64, c.before), make([]float64, c.after)
	total := 0.0
	for i, p := range pieces {
		amount := load(i)
		total += amount
		s.Before[p.From] += amount
		s.After[p.To] += amount
		if p.From != p.To {
			moved += amount
		}
	}
	for _, shares := range [][]float64{s.Before, s.After} {
		for i := range shares {
			shares[i] /= total
		}
	}
	s.FullestBefore, s.FullestAfter = slices.Max(s.Before)*float64(c.before), slices.Max(s.After)*float64(c.after)
	return s, moved / total
}
