package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const preloadCallers = 256

// A load is what a contender is put under.
type load struct {
	op      operation
	callers int
	keys    []string
}

type score struct {
	rate float64 // keys a second
	p99  time.Duration
}

// preload writes every key.
func preload(ctx context.Context, conn conn, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	for share := range slices.Chunk(keys, len(keys)/preloadCallers+1) {
		group.Go(func() error {
			c := caller{conn: conn}
			for _, key := range share {
				if err := c.putKey(context.WithoutCancel(ctx), key); err != nil || ctx.Err() != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// round runs the load in a closed loop for about that long. It fails at the
// first error or wrong answer.
func (l load) round(ctx context.Context, conn conn, length time.Duration) (score, error) {
	runtime.GC() // nobody pays for the previous contender's garbage

	// Calls get a context that never ends, which is every client's fastest path.
	plain := context.WithoutCancel(ctx)
	group, running := errgroup.WithContext(ctx)
	callers, latencies := make([]*caller, l.callers), make([][]time.Duration, l.callers)
	stamp, start := rand.Uint64(), time.Now()
	for i := range callers {
		group.Go(func() error {
			c := &caller{conn: conn, keys: l.keys, stamp: stamp}
			var took []time.Duration
			for before := time.Since(start); len(took) == 0 || before < length && running.Err() == nil; {
				if err := l.op.call(c, plain); err != nil {
					return err
				}
				after := time.Since(start)
				took, before = append(took, after-before), after
			}
			callers[i], latencies[i] = c, took
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return score{}, err
	}
	elapsed := time.Since(start)

	for _, c := range callers {
		if err := c.readBack(plain); err != nil {
			return score{}, err
		}
	}
	all := slices.Concat(latencies...)
	slices.Sort(all)
	return score{float64(len(all)*l.op.keys) / elapsed.Seconds(), all[len(all)*99/100]}, ctx.Err()
}
