package vnode_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/ring"
)

// epochTrap reads a cluster's log, and springs at the instant when any node adopts an epoch.
type epochTrap struct {
	epoch  atomic.Uint64
	sprung chan struct{}
}

func (e *epochTrap) Write(line []byte) (int, error) {
	if _, rest, ok := bytes.Cut(line, []byte(`"adopted a topology"`)); ok {
		_, number, _ := bytes.Cut(bytes.TrimSpace(rest), []byte("epoch="))
		want := e.epoch.Load()
		if want != 0 && sure(strconv.ParseUint(string(number), 10, 64)) >= want && e.epoch.CompareAndSwap(want, 0) {
			close(e.sprung)
		}
	}
	return len(line), nil
}

// Every step of a move but the copying is an epoch. So the test strikes at a
// join's first epoch, then at its second, and so on until a join ends unharmed.
// The joiner takes copies and primary roles from all the others.
func TestMoveSurvivesADeathAtEachStep(t *testing.T) {
	long(t)
	const minEpochs = 3 // to add learners, to record them as in sync, to hand over
	for _, role := range []string{"source", "target", "steward"} {
		t.Run(role, func(t *testing.T) {
			for _, returns := range []bool{true, false} {
				fate := map[bool]string{true: "returns", false: "is gone"}[returns]
				t.Run("while copying and "+fate, func(t *testing.T) { killInMove(t, role, returns, 0) })
				for step, struck := uint64(1), true; struck; step++ {
					struck = false
					t.Run(fmt.Sprint("at epoch ", step, " and ", fate), func(t *testing.T) {
						if struck = killInMove(t, role, returns, step); !struck && step <= minEpochs {
							t.Error("the join never got that far")
						}
					})
				}
			}
		})
	}
}

// killInMove strikes at a join's nth epoch, or amid its copying for 0, and reports whether that moment came.
func killInMove(t *testing.T, role string, returns bool, nth uint64) (struck bool) {
	const rowCount = 300
	trap := &epochTrap{}
	opts := chaos.Options{Log: trap, LogLevel: slog.LevelDebug, Settings: ring.Settings{Grace: 2 * time.Second}}
	runTrial(t, opts, func(c trial) {
		rows := c.fill(c.Client(), rowCount)
		load := c.Load(chaos.Workload{Callers: 4, Pause: 20 * time.Millisecond, Quiet: silenceStall, MinCalls: 20})
		time.Sleep(100 * time.Millisecond)
		steward := c.Steward()
		if trap.sprung = make(chan struct{}); nth > 0 {
			trap.epoch.Store(c.Topology().Epoch() + nth)
		}
		victim := map[string]string{"steward": steward, "source": c.except(steward)[0], "target": c.Join()}[role]
		if nth == 0 {
			c.awaitCopying("n4")
		} else {
			select {
			case <-trap.sprung:
			case <-time.After(2 * time.Second):
				load.Finish()
				return
			}
		}
		struck = true
		if returns {
			c.Kill(victim)
			time.Sleep(500 * time.Millisecond)
			c.Restart(victim)
		} else {
			c.Destroy(victim)
		}
		load.Finish() // settled, with equal copies and no stray rows
		c.wantMembers(c.Running()...)
		c.hasAll(c.Client(), rows)
	})
	return struck
}

// awaitCopying returns when a joiner has some rows, but is still joining.
func (c trial) awaitCopying(joiner string) {
	c.Delay(joiner, 20*time.Millisecond) // stretches the moment, but for the test's own host
	defer c.Heal()
	observer := c.Admin()
	observer.Network = c.Net().Host(spareIP)
	c.Await(joiner+" to receive rows", func() bool {
		h, err := observer.Inspect(c.Context(), c.Addr(joiner))
		return err == nil && h.Copied > 0
	})
	if m := c.member(joiner); m.Phase != ring.Joining {
		c.Fatalf("the copying is over: %+v", m)
	}
}
