package vnode_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNodeInNoClusterSaysWhy(t *testing.T) {
	for name, tc := range map[string]struct{ seed, why string }{
		"a wrong seed": {"10.8.0.1:7110", "10.8.0.1:7110"},
		"no init":      {"10.8.0.1:7101", "demo-node init"},
	} {
		t.Run(name, func(t *testing.T) {
			runYard(t, func(y yard) {
				var log strings.Builder
				cfg := y.config("a", 1)
				cfg.Join, cfg.Logger = []string{tc.seed}, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
				n := y.start(cfg)
				time.Sleep(10 * time.Second)
				y.ok(n.Init(y.Context()))
				time.Sleep(time.Minute)
				y.ok(n.Close())
				if synctest.Wait(); strings.Count(log.String(), "waiting to join") != 1 || !strings.Contains(log.String(), tc.why) {
					y.Errorf("want one warning, with %q, in:\n%s", tc.why, &log)
				}
			})
		})
	}
}
