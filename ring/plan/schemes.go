package plan

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/onehop-go/onehop/ring"
)

const (
	modulo = "hash mod N"

	halvedRanges = 256
)

var schemes = []struct {
	name string
	run  func(change) (outcome, error)
}{
	{modulo, change.modulo},
	{"hashed tokens", func(c change) (outcome, error) { return c.onRing(ring.Ketama) }},
	{"random halves", change.halves},
	{ring.Ketama.String(), func(c change) (outcome, error) { return c.onRing(ring.Ketama, ring.Balanced()) }},
	{ring.Jump.String(), func(c change) (outcome, error) { return c.onRing(ring.Jump) }},
	{ring.Fixed.String(), func(c change) (outcome, error) { return c.onRing(ring.Fixed, ring.Partitions(c.Partitions)) }},
	{ring.Ordered.String(), func(c change) (outcome, error) { return c.bySize(ring.Ordered) }},
	{ring.Dynamic.String(), func(c change) (outcome, error) { return c.bySize(ring.Dynamic) }},
}

// A change is a valid Config, and what follows from it.
type change struct {
	Config
	before, after int
	bytes         float64 // of all keys
}

// An outcome is where a scheme puts things: a piece for each key, in their
// order, or without keys, pieces that make up the whole.
type outcome struct {
	pieces []piece
	ranges int
}

type piece struct {
	Move
	size float64
}

func (c change) size(k Key) float64 {
	if c.bytes == 0 {
		return 1
	}
	return float64(k.Bytes)
}

func (c change) modulo() (outcome, error) {
	o := outcome{ranges: c.after}
	place := func(hash uint64, size float64) {
		o.pieces = append(o.pieces, piece{Move{int(hash % uint64(c.before)), int(hash % uint64(c.after))}, size})
	}
	for _, k := range c.Keys {
		hash := xxh3.HashString(k.Name)
		if c.Integers {
			var err error
			if hash, err = parseInteger(k.Name); err != nil {
				return outcome{}, fmt.Errorf("plan: %w", err)
			}
		}
		place(hash, c.size(k))
	}
	// Every pair of remainders comes round within this many hashes.
	for hash := 0; len(c.Keys) == 0 && hash < c.before*c.after; hash++ {
		place(uint64(hash), 1)
	}
	return o, nil
}

func parseInteger(key string) (uint64, error) {
	n, err := strconv.ParseUint(key, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the key %.64q cannot be its own hash; use whole numbers from 0 to 2^64-1, or let the keys be hashed", key)
	}
	return n, nil
}

// An arc is the hashes after the arc before it, up to last.
type arc struct {
	last uint64
	node int
}

func ownerOf(arcs []arc, hash uint64) int {
	return arcs[sort.Search(len(arcs), func(i int) bool { return arcs[i].last >= hash })].node
}

// between compares two divisions of the hashes.
func (c change) between(before, after []arc) outcome {
	o := outcome{ranges: len(after)}
	for _, k := range c.Keys {
		hash := xxh3.HashString(k.Name)
		o.pieces = append(o.pieces, piece{Move{ownerOf(before, hash), ownerOf(after, hash)}, c.size(k)})
	}
	for first := uint64(0); len(c.Keys) == 0 && len(before) > 0; {
		last := min(before[0].last, after[0].last)
		o.pieces = append(o.pieces, piece{Move{before[0].node, after[0].node}, float64(last-first) + 1})
		if before[0].last == last {
			before = before[1:]
		}
		if after[0].last == last {
			after = after[1:]
		}
		first = last + 1
	}
	return o
}

func node(number int) ring.Node { return ring.Node{Name: strconv.Itoa(number)} }

func (c change) onRing(s ring.Strategy, opts ...ring.Option) (outcome, error) {
	nodes, numbers := make([]ring.Node, max(c.before, c.after)), map[string]int{}
	for i := range nodes {
		nodes[i] = node(i)
		numbers[nodes[i].Name] = i
	}
	arcsOf := func(r *ring.Ring) (arcs []arc) {
		for last, owner := range r.Arcs() {
			arcs = append(arcs, arc{last, numbers[owner.Name]})
		}
		return arcs
	}
	before, err := ring.New(s, nodes[:c.before], opts...)
	if err != nil {
		return outcome{}, err
	}
	// New adds its nodes in order, and is quicker than as many calls of Add.
	after := before
	if c.Add > 0 {
		after, err = ring.New(s, nodes, opts...)
	}
	for i := c.before - 1; i >= c.after && err == nil; i-- {
		after, err = after.Remove(nodes[i].Name)
	}
	if err != nil {
		return outcome{}, err
	}
	return c.between(arcsOf(before), arcsOf(after)), nil
}

// halves is the scheme in which a joiner takes half of each of 256 ranges, picked
// at random. A leaver's ranges go to whoever has the next one.
func (c change) halves() (outcome, error) {
	type span struct {
		arc
		first uint64
	}
	spans := make([]span, halvedRanges)
	const width = math.MaxUint64/halvedRanges + 1
	for i := range spans {
		first := uint64(i) * width
		spans[i] = span{arc{first + (width - 1), 0}, first}
	}
	random, nodes := rand.New(rand.NewPCG(1, 1)), 1
	growTo := func(size int) []arc {
		for ; nodes < size; nodes++ {
			for i, count := 0, len(spans); i < halvedRanges; i++ {
				pick := i + random.IntN(count-i)
				spans[i], spans[pick] = spans[pick], spans[i]
				s := spans[i]
				middle := s.first + (s.last-s.first)/2
				spans[i].last = middle
				spans = append(spans, span{arc{s.last, nodes}, middle + 1})
			}
		}
		arcs := make([]arc, len(spans))
		for i, s := range spans {
			arcs[i] = s.arc
		}
		slices.SortFunc(arcs, func(a, b arc) int { return cmp.Compare(a.last, b.last) })
		return arcs
	}
	before, after := growTo(c.before), growTo(c.after)
	heir := 0 // the first node has the first range for ever
	for i, a := range slices.Backward(after) {
		if a.node < c.after {
			heir = a.node
		}
		after[i].node = heir
	}
	return c.between(before, after), nil
}
