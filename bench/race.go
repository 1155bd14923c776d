package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

const (
	// A heat is a short round that warms a contender up, and picks the peers'
	// best configurations. Heats are noisy, so more than one goes through.
	heatsPerRound = 3
	finalists     = 2
)

// A result is a contender's medians.
type result struct {
	contender
	score
}

// A line of the report is one row at one number of callers.
type line struct {
	row     string
	callers int
	results []result // as race returns them
}

func (l *lab) runRow(ctx context.Context, r row) (lines []line, _ error) {
	if err := l.runOnly(ctx, append([]*system{r.onehop}, r.peers...)); err != nil {
		return nil, err
	}
	var peers []contender
	for _, sys := range r.peers {
		peers = append(peers, l.clusters[sys].contenders...)
	}
	for _, callers := range r.callers {
		log.Printf("%s, callers: %d", r.name(), callers)
		results, err := load{r.op, callers, l.keys}.race(ctx, l.clusters[r.onehop].contenders[0], peers, l.rounds, l.round)
		if err != nil {
			return lines, err
		}
		for _, result := range results {
			log.Printf("  %-30s %s", result.name, result.summary())
		}
		lines = append(lines, line{r.name(), callers, results})
	}
	return lines, nil
}

// race returns the results of onehop, of the first peer, which is untuned, and
// of the other peers that got through the heats.
func (l load) race(ctx context.Context, onehop contender, peers []contender, rounds int, length time.Duration) ([]result, error) {
	all := append([]contender{onehop}, peers...)
	heats, err := l.interleave(ctx, all, 1, length/heatsPerRound)
	if err != nil {
		return nil, err
	}
	seeded := min(2, len(all))
	final, tuned := slices.Clone(all[:seeded]), heats[seeded:]
	slices.SortFunc(tuned, fasterFirst)
	for _, r := range tuned[:min(finalists, len(tuned))] {
		final = append(final, r.contender)
	}
	return l.interleave(ctx, final, rounds, length)
}

// interleave gives each contender a round in turn, with a different one going
// first each time, and returns their results in the order given.
func (l load) interleave(ctx context.Context, contenders []contender, rounds int, length time.Duration) ([]result, error) {
	rates, p99s := make([][]float64, len(contenders)), make([][]time.Duration, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			s, err := l.round(ctx, contenders[i].conn, length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			rates[i], p99s[i] = append(rates[i], s.rate), append(p99s[i], s.p99)
		}
	}
	results := make([]result, len(contenders))
	for i, c := range contenders {
		results[i] = result{c, score{median(rates[i]), median(p99s[i])}}
	}
	return results, nil
}

func fasterFirst(a, b result) int { return cmp.Compare(b.rate, a.rate) }

func median[T float64 | time.Duration](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
