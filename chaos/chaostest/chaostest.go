// Package chaostest runs a [chaos.Cluster] for the length of a test. A failed
// step or check ends the test, which then prints the seed and the timeline, and
// names a folder with the nodes' logs and a page that shows any wrong history.
//
// With ONEHOP_CHAOS_LOG set to a level, such as "debug" or "info", the logs also
// go to standard error as they are written. Use it when a run hangs or panics.
package chaostest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/onehop-go/onehop/chaos"
)

const logVariable = "ONEHOP_CHAOS_LOG"

// Script is what a test does to a settled cluster.
type Script func(t *testing.T, c *chaos.Cluster)

// Simulate runs script on a simulated cluster, in a synctest bubble: sleeping
// costs nothing, and a goroutine that outlives the cluster fails the test.
func Simulate(t *testing.T, opts chaos.Options, script Script) {
	t.Helper()
	opts.Simulated = true
	synctest.Test(t, func(t *testing.T) { run(t, opts, script) })
}

// Spawn runs script on a cluster of real processes. TestMain must call [chaos.Main].
func Spawn(t *testing.T, opts chaos.Options, script Script) {
	t.Helper()
	opts.Simulated = false
	run(t, opts, script)
}

// Both runs script in two subtests, "simulated" and "processes". With -short it
// skips the second.
func Both(t *testing.T, opts chaos.Options, script Script) {
	t.Helper()
	t.Run("simulated", func(t *testing.T) { Simulate(t, opts, script) })
	t.Run("processes", func(t *testing.T) {
		if testing.Short() {
			t.Skip("real processes take real time")
		}
		Spawn(t, opts, script)
	})
}

func run(t *testing.T, opts chaos.Options, script Script) {
	t.Helper()
	if level := os.Getenv(logVariable); level != "" {
		if err := opts.LogLevel.UnmarshalText([]byte(level)); err != nil {
			t.Fatalf("%s must be debug, info, warn or error: %v", logVariable, err)
		}
		opts.Log = os.Stderr
	}
	if opts.OnFailure == nil {
		opts.OnFailure = func(error) { t.FailNow() } // finish says why
	}
	c := chaos.Start(context.Background(), opts)
	returned := false
	// Deferred, not a cleanup: after a panic a bubble runs none.
	defer func() { finish(t, c, opts.Seed, returned || t.Skipped()) }()
	if c.Err() != nil {
		t.FailNow()
	}
	script(t, c)
	returned = true
}

func finish(t *testing.T, c *chaos.Cluster, seed uint64, returned bool) {
	if err := c.Err(); err != nil {
		t.Error(err)
	}
	// The evidence comes first, in case a broken cluster does not close.
	if t.Failed() || !returned {
		var timeline strings.Builder
		for _, e := range c.Timeline() {
			fmt.Fprintln(&timeline, e)
		}
		t.Logf("seed %d, timeline:\n%s", seed, &timeline)
		if dir, err := c.Dump(); err != nil {
			t.Logf("could not save the logs: %v", err)
		} else {
			t.Logf("logs and history: %s", dir)
		}
	}
	if err := c.Close(); err != nil {
		t.Errorf("closing the cluster: %v", err)
	}
}
