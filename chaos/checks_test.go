package chaos_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/history"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// failing runs a script that is meant to fail, and returns the closed cluster.
func failing(t *testing.T, opts chaos.Options, script func(*chaos.Cluster)) (c *chaos.Cluster) {
	t.Helper()
	opts.Simulated = true
	synctest.Test(t, func(t *testing.T) {
		c = chaos.Start(t.Context(), opts)
		defer c.Close()
		if err := c.Err(); err != nil {
			t.Fatal(err)
		}
		script(c)
	})
	return c
}

func loadFor(c *chaos.Cluster, w chaos.Workload, harm func()) {
	load := c.Load(w)
	time.Sleep(2 * time.Second)
	harm()
	time.Sleep(2 * time.Second)
	load.Finish()
}

// Each case breaks a promise for real: behind the recorder's back, or by
// harming the cluster in a way that the promises do not cover.
func TestChecksCatchBrokenPromises(t *testing.T) {
	if testing.Short() {
		t.Skip("its many clusters take long under the race detector, which runs with -short")
	}
	steps := func(step func(context.Context, *chaos.Caller)) func(*chaos.Cluster) {
		return func(c *chaos.Cluster) { loadFor(c, chaos.Workload{Step: step}, func() {}) }
	}
	searched := func(spoil func(context.Context, *chaos.Caller, string)) func(*chaos.Cluster) {
		return func(c *chaos.Cluster) {
			loadFor(c, chaos.Workload{Callers: 2, Searchers: 1, Step: func(ctx context.Context, c *chaos.Caller) {
				key := c.FreshKey()
				_ = c.Rewrite(ctx, key)
				spoil(ctx, c, key)
			}}, func() {})
		}
	}
	outage := func(w chaos.Workload) func(*chaos.Cluster) {
		return func(c *chaos.Cluster) { loadFor(c, w, func() { c.Cut(chaos.LoadClients()[0]) }) }
	}
	for name, tc := range map[string]struct {
		opts   chaos.Options
		script func(*chaos.Cluster)
		want   error
	}{
		"a cache loses a node": {
			opts:   chaos.Options{Store: vnode.Memory, Settings: ring.Settings{Replicas: 1}},
			script: func(c *chaos.Cluster) { loadFor(c, chaos.Workload{}, func() { c.Kill("n2") }) },
			want:   history.ErrLost,
		},
		"an increment is repeated": {
			script: steps(func(ctx context.Context, c *chaos.Caller) {
				key := c.HotKey("counter")
				_, _ = c.Incr(ctx, key, 1)
				_, _ = c.Client.Incr(ctx, key, 1)
			}),
			want: history.ErrDoubled,
		},
		"an old value returns": {
			script: steps(func(ctx context.Context, c *chaos.Caller) {
				key := c.FreshKey()
				_ = c.Put(ctx, key, "old")
				_ = c.Put(ctx, key, "new")
				_ = c.Client.Put(ctx, key, []byte("old"))
			}),
			want: history.ErrNotLinearizable,
		},
		"an atomic write is applied in halves": {
			script: steps(func(ctx context.Context, c *chaos.Caller) {
				key := c.HotKey("partition")
				_ = c.RecordRewrite(ctx, key, func(ctx context.Context, puts []client.Item, _ []client.SortKey) error {
					_, err := c.Client.PutItems(ctx, puts[:1])
					return err
				})
				_ = c.ReadPartition(ctx, key)
			}),
			want: chaos.ErrTorn,
		},
		"a document vanishes": {script: searched(func(ctx context.Context, c *chaos.Caller, key string) {
			_ = c.Client.Partition(key).Delete(ctx, client.Sort(0))
		}), want: chaos.ErrMissed},
		"a document appears": {script: searched(func(ctx context.Context, c *chaos.Caller, key string) {
			_ = client.PutDocAt(ctx, c.Client.Partition(key), client.Sort(1), map[string]int{"local": 1})
		}), want: chaos.ErrPhantom},
		"an index never gets a document": {script: searched(func(ctx context.Context, c *chaos.Caller, key string) {
			_ = client.PutDocAt(ctx, c.Client.Partition(key), client.Sort(0), map[string]int{})
		}), want: chaos.ErrLagging},
		"nobody writes": {
			script: steps(func(ctx context.Context, c *chaos.Caller) { _, _ = c.Get(ctx, "k") }),
			want:   chaos.ErrTooLittleWork,
		},
		"too few calls": {script: outage(chaos.Workload{MinCalls: 1_000_000}), want: chaos.ErrTooLittleWork},
		"no fault":      {script: func(c *chaos.Cluster) { c.Storm(time.Millisecond) }, want: chaos.ErrTooLittleWork},
		"a stall":       {script: outage(chaos.Workload{Quiet: time.Second}), want: chaos.ErrStall},
		"an error":      {script: outage(chaos.Workload{Quiet: time.Minute, Timeout: time.Second}), want: chaos.ErrCallerError},
		"a lost majority": {
			script: func(c *chaos.Cluster) {
				c.Destroy("n1")
				c.Destroy("n2")
				c.Settle()
			},
			want: chaos.ErrNotSettled,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := failing(t, tc.opts, tc.script).Err(); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestDumpHoldsTheEvidence(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	c := failing(t, chaos.Options{Seed: 42}, func(c *chaos.Cluster) {
		loadFor(c, chaos.Workload{Step: func(ctx context.Context, c *chaos.Caller) {
			key := c.FreshKey()
			_ = c.Put(ctx, key, "vanishing")
			_ = c.Client.Delete(ctx, key)
		}}, func() { c.Kill("n2") })
	})
	dir, err := c.Dump()
	if err != nil {
		t.Fatal(err)
	}
	for file, wants := range map[string][]string{
		"timeline.txt": {"seed 42", "kill n2", history.ErrLost.Error()},
		"nodes.log":    {"*** kill n2", " n1 "},
		"history.txt":  {"vanishing", "not found"},
		"history.html": {"vanishing", "kill n2"},
	} {
		data, err := os.ReadFile(filepath.Join(dir, file))
		for _, want := range wants {
			if !strings.Contains(string(data), want) {
				t.Errorf("%s lacks %q (%v)", file, want, err)
			}
		}
	}
}

func TestMistakesInAScriptAreNamed(t *testing.T) {
	c := failing(t, chaos.Options{Nodes: 1}, func(c *chaos.Cluster) {
		c.Kill("n9")
		c.Restart("n8")
		c.Cut("nobody")
		c.ClientAt("n1")
		c.Load(chaos.Workload{Callers: -1})
	})
	for _, want := range []string{`no node "n9"`, `no node "n8"`, `no node or client "nobody"`, `"n1" is a node`, "negative"} {
		if err := c.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %q", err, want)
		}
	}
}
