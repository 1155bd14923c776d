package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onehop-go/onehop/vnode"
)

// contrasts measure onehop against itself. As in table, neighbours share systems.
var contrasts = []contrast{
	{handlerMemory1, "call-vs-put", busyCallers, callAndPut},
	{onehopMemory1, "zipf-get", busyCallers, zipfAndUniform(get)},
	{onehopMemory1, "zipf-put", busyCallers, zipfAndUniform(put)},
	{handlerDisk3, "call-vs-put", busyCallers, callAndPut},
	{onehopDisk3, "zipf-get", busyCallers, zipfAndUniform(get)},
	{onehopDisk3, "zipf-put", busyCallers, zipfAndUniform(put)},
	{onehopDisk3, "one-key-incr", []int{64}, crowdAndOne},
}

var (
	busyCallers = []int{64, 512}

	handlerMemory1 = handlerSystem(vnode.Memory, 1)
	handlerDisk3   = handlerSystem(vnode.Disk, 3)
)

// A contrast is two loads on one cluster.
type contrast struct {
	onehop  *system
	title   string
	callers []int
	sides   func(c onehopConn, callers int, keys []string) (subject, baseline side)
}

func (c contrast) name() string { return c.onehop.name + "/" + c.title }

type side struct {
	name string
	conn conn
	load load
}

func callAndPut(c onehopConn, callers int, keys []string) (side, side) {
	l := load{put, callers, keys}
	return side{"handler call", callingConn{c}, l}, side{"put", c, l}
}

const (
	zipfExponent = 0.99
	drawsPerKey  = 10
)

// zipfAndUniform draws both sides' keys beforehand, so that they cost the caller the same.
func zipfAndUniform(op operation) func(onehopConn, int, []string) (side, side) {
	return func(c onehopConn, callers int, keys []string) (side, side) {
		return side{fmt.Sprint("Zipf ", zipfExponent), c, load{op, callers, draw(keys, zipfExponent)}},
			side{"uniform", c, load{op, callers, draw(keys, 0)}}
	}
}

// draw picks the key of rank i in proportion to 1/i^exponent. The standard
// library's generator needs an exponent above 1.
func draw(keys []string, exponent float64) []string {
	sums, total := make([]float64, len(keys)), 0.0
	for i := range sums {
		total += math.Pow(float64(i+1), -exponent)
		sums[i] = total
	}
	drawn := make([]string, drawsPerKey*len(keys))
	for i := range drawn {
		rank, _ := slices.BinarySearch(sums, rand.Float64()*total)
		drawn[i] = keys[rank]
	}
	return drawn
}

func crowdAndOne(c onehopConn, callers int, _ []string) (side, side) {
	key := fmt.Sprint("counter:", rand.Uint64())
	var begun, ended atomic.Int64
	incr := operation{"incr", 1, func(_ *caller, ctx context.Context) error {
		begun.Add(1)
		before := ended.Load()
		n, err := c.client.Incr(ctx, key, 1)
		if ended.Add(1); err == nil && (n <= before || n > begun.Load()) {
			return fmt.Errorf("wrong answer: the counter is %d, with %d increments done and %d begun", n, before, begun.Load())
		}
		return err
	}}
	return side{fmt.Sprint(callers, " callers"), c, load{incr, callers, nil}}, side{"1 caller", c, load{incr, 1, nil}}
}

// runContrasts returns a Markdown table, also of what was measured before a failure.
func (l *lab) runContrasts(ctx context.Context) (string, error) {
	var b strings.Builder
	for _, c := range contrasts {
		if !l.rows.MatchString(c.name()) {
			continue
		}
		if err := l.runOnly(ctx, []*system{c.onehop}); err != nil {
			return b.String(), err
		}
		if l.callers != nil {
			c.callers = l.callers
		}
		for _, callers := range c.callers {
			log.Printf("%s, callers: %d", c.name(), callers)
			subject, baseline := c.sides(l.clusters[c.onehop].contenders[0].conn.(onehopConn), callers, l.keys)
			rates, err := alternate(ctx, [2]side{subject, baseline}, l.rounds, l.round)
			if err != nil {
				return b.String(), fmt.Errorf("%s: %w", c.name(), err)
			}
			if b.Len() == 0 {
				b.WriteString("\n| store-copies/contrast | callers | load | thousands a second | against | thousands a second | ratio |\n")
				b.WriteString("| --- | ---: | --- | ---: | --- | ---: | ---: |\n")
			}
			fmt.Fprintf(&b, "| %s | %d | %s | %s | %s | %s | %.2fx |\n", c.name(), callers,
				subject.name, thousands(rates[0]), baseline.name, thousands(rates[1]), rates[0]/rates[1])
		}
	}
	return b.String(), nil
}

// alternate warms both sides up, gives them rounds in turn, and returns their median rates.
func alternate(ctx context.Context, sides [2]side, rounds int, length time.Duration) ([2]float64, error) {
	var rates [2][]float64
	for round := range 1 + rounds {
		d := length
		if round == 0 {
			d /= heatsPerRound
		}
		for turn := range sides {
			i := (round + turn) % len(sides)
			s, err := sides[i].load.round(ctx, sides[i].conn, d)
			if err != nil {
				return [2]float64{}, fmt.Errorf("%s: %w", sides[i].name, err)
			}
			rates[i] = append(rates[i], s.rate)
		}
	}
	return [2]float64{median(rates[0][1:]), median(rates[1][1:])}, nil
}
