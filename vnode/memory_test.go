package vnode_test

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

const (
	memoryLimit = 1 << 20
	rowBytes    = 1000
)

// withOneSmallNode gives n2 a limit, which then holds for the ranges that it only backs up too.
func withOneSmallNode(t *testing.T, f func(trial)) {
	opts := smallRing
	opts.Store, opts.Configure = vnode.Memory, func(cfg *vnode.Config) {
		if cfg.Name == "n2" {
			cfg.MaxMemory = memoryLimit
		}
	}
	runTrial(t, opts, f)
}

func TestFullMemoryRefusesWritesUntilRowsAreDeleted(t *testing.T) {
	withOneSmallNode(t, func(c trial) {
		var stored []string
		for i := range 2 * memoryLimit / rowBytes {
			if err := c.Client().Put(c.Context(), fmt.Sprint(i), make([]byte, rowBytes)); err == nil {
				stored = append(stored, fmt.Sprint(i))
			} else if c.says(err, "memory limit"); !errors.Is(err, client.ErrFull) {
				c.Fatal(err)
			}
		}
		if bytes := len(stored) * rowBytes; bytes > memoryLimit || bytes < memoryLimit*3/4 || c.storedRows() != len(stored) {
			c.Fatalf("%d rows were accepted, and %d are stored", len(stored), c.storedRows())
		}
		for _, key := range stored[:100] {
			c.ok(c.Client().Delete(c.Context(), key))
		}
		c.put(c.Client(), "again", "v")
	})
}

func TestCacheEvictsOnlyItsOwnOlderRows(t *testing.T) {
	for _, burst := range []int{20, 100} { // a sixteenth of the limit is about 60 rows
		t.Run(fmt.Sprint("bursts of ", burst), func(t *testing.T) {
			withOneSmallNode(t, func(c trial) {
				kept := c.store(c.Client(), "kept", 200, rowBytes)
				cache := c.createTable(ring.TableSpec{Name: "cache", Like: "default", Cache: true})
				recent := map[string][]byte{}
				c.store(cache, "burst", 500, rowBytes)
				for round := range 3000 / burst {
					if len(recent) >= 100 {
						c.hasAll(cache, recent)
						clear(recent)
					}
					maps.Copy(recent, c.store(cache, fmt.Sprint(round, "/"), burst, rowBytes))
				}
				if rows := c.storedRows(); rows*rowBytes > memoryLimit || rows*rowBytes < memoryLimit/2 {
					c.Fatalf("%d rows are stored", rows)
				}
				c.hasAll(c.Client(), kept)
			})
		})
	}
}

func TestCacheMakesRoomForAnotherTable(t *testing.T) {
	withOneSmallNode(t, func(c trial) {
		c.store(c.createTable(ring.TableSpec{Name: "cache", Strategy: ring.Fixed, Partitions: 6, Cache: true}), "", 800, rowBytes)
		for round := range 12 {
			c.hasAll(c.Client(), c.store(c.Client(), fmt.Sprint(round, "/"), 50, rowBytes))
		}
	})
}
