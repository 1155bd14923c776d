package replica

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	sketchSize = 64
	maxHotKeys = 5
	minHotness = 4    // samples that a key is sure to have had
	decay      = 0.75 // at each pulse
)

// sketch finds the heaviest keys in fixed memory, by the Space-Saving
// algorithm: a new key takes over the lightest counter, and its count as doubt.
type sketch struct {
	mu       sync.Mutex
	counters [sketchSize]counter
}

type counter struct {
	table        string
	key          []byte
	count, doubt float64
}

func (k *sketch) add(table, key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	lightest := &k.counters[0]
	for i := range k.counters {
		c := &k.counters[i]
		if string(c.key) == key && c.table == table {
			c.count++
			return
		}
		if c.count < lightest.count {
			lightest = c
		}
	}
	*lightest = counter{table, append(lightest.key[:0], key...), lightest.count + 1, lightest.count}
}

// turn returns the heaviest keys, and lets the past fade.
func (k *sketch) turn() (hot []protocol.HotKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range k.counters {
		c := &k.counters[i]
		if sure := c.count - c.doubt; sure >= minHotness {
			hot = append(hot, protocol.HotKey{Table: c.table, Key: string(c.key), Requests: math.Round(sure * sampleEvery * (1 - decay) / pulseInterval.Seconds())})
		}
		c.count, c.doubt = c.count*decay, c.doubt*decay
	}
	slices.SortFunc(hot, func(a, b protocol.HotKey) int { return cmp.Compare(b.Requests, a.Requests) })
	return hot[:min(len(hot), maxHotKeys)]
}
