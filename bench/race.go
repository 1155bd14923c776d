package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A heat is a short round that warms a contender up, and picks the peers' best configurations.
const heatsPerRound = 3

var raceColumns = []string{
	"row", "callers", "onehop", "best peer", "ratio", "target", "p99 in ms: onehop, peer",
	"best peer is", "on its defaults", "ratio", "other peers' best",
}

// A race is one onehop cluster against the fastest of its peers.
type race struct {
	onehop  *system
	op      operation
	peers   []*system
	targets []target
	size    int  // of values; 0 is the usual size
	brief   bool // run half the rounds
}

// A target is a ratio to the best peer, or 0 for none.
type target struct {
	callers int
	ratio   float64
}

func races(all ...race) (trials []trial) {
	for _, r := range all {
		name := r.onehop.name + "/" + r.op.name
		if r.size != 0 {
			name += "-" + sizeName(r.size)
		}
		trials = append(trials, trial{name, r.run})
	}
	return trials
}

// A result is a contender's medians.
type result struct {
	contender
	score
	broke bool // it failed, so the score is of the rounds before that, if any
}

func (r race) run(ctx context.Context, l *lab) error {
	data := l.dataset(cmp.Or(r.size, usualSize))
	clusters, err := l.holding(ctx, data, append([]*system{r.onehop}, l.peers(r.peers...)...)...)
	if err != nil {
		return err
	}
	var all []contender
	for _, c := range clusters {
		all = append(all, c.contenders...)
	}
	rounds := l.rounds
	if r.brief {
		rounds = l.fewRounds()
	}
	for _, t := range r.chosenTargets(l.callers) {
		load := load{op: r.op, callers: t.callers, data: data}
		if l.profile > 0 {
			if err := l.profileOne(ctx, load, clusters); err != nil {
				return err
			}
			continue
		}
		results, err := load.race(ctx, all[0], all[1:], rounds, l.round)
		if err != nil {
			return err
		}
		for _, result := range results {
			log.Printf("  %-48s %8sk keys/s, p99 %s ms", result.name(), thousands(result.rate), milliseconds(result.p99))
		}
		l.addLine(raceLine(l.trial, t, results[0], results[1:]))
	}
	return nil
}

func (r race) chosenTargets(callers []int) (chosen []target) {
	if callers == nil {
		return r.targets
	}
	for _, n := range callers {
		t := target{callers: n}
		if i := slices.IndexFunc(r.targets, func(t target) bool { return t.callers == n }); i >= 0 {
			t = r.targets[i]
		}
		chosen = append(chosen, t)
	}
	return chosen
}

// race returns the results of onehop, then of each peer on its defaults and in
// its best configuration. Heats are noisy, so the best of the rest runs too.
func (l load) race(ctx context.Context, onehop contender, peers []contender, rounds int, length time.Duration) ([]result, error) {
	heats, err := l.interleave(ctx, append([]contender{onehop}, peers...), 1, length/heatsPerRound)
	if err != nil {
		return nil, err
	}
	final, tuned, spare := []contender{onehop}, map[string]bool{}, true
	var broken []result
	for _, r := range slices.SortedFunc(slices.Values(heats[1:]), fasterFirst) {
		switch {
		case r.broke:
			broken = append(broken, r)
			continue
		case r.tuning == defaults:
		case !tuned[r.family]:
			tuned[r.family] = true
		case spare:
			spare = false
		default:
			continue
		}
		final = append(final, r.contender)
	}
	results, err := l.interleave(ctx, final, rounds, length)
	return append(results, broken...), err
}

// interleave returns the contenders' results in the order given. A peer that
// fails in one of our tunings only drops out: the row names it.
func (l load) interleave(ctx context.Context, contenders []contender, rounds int, length time.Duration) (results []result, _ error) {
	broke := make([]bool, len(contenders))
	scores, err := inTurns(rounds, len(contenders), func(i int) (score, error) {
		if broke[i] {
			return score{}, nil
		}
		s, err := l.round(ctx, contenders[i].conn, length)
		if err != nil {
			err = fmt.Errorf("%s: %w", contenders[i].name(), err)
		}
		if broke[i] = err != nil && contenders[i].tuning != defaults && !errors.Is(err, errWrong) && ctx.Err() == nil; broke[i] {
			log.Print("  ", err)
			return score{}, nil
		}
		return s, err
	})
	for i := range scores {
		run := slices.DeleteFunc(scores[i], func(s score) bool { return s.calls == 0 })
		results = append(results, result{contenders[i], medianScore(run), broke[i]})
	}
	return results, err
}

func medianScore(scores []score) score {
	if len(scores) == 0 {
		return score{}
	}
	var rates []float64
	var p99s []time.Duration
	for _, s := range scores {
		rates, p99s = append(rates, s.rate), append(p99s, s.p99)
	}
	return score{rate: median(rates), p99: median(p99s)}
}

func fasterFirst(a, b result) int { return cmp.Compare(b.rate, a.rate) }

func raceLine(row string, t target, onehop result, peers []result) line {
	l := line{Cells: []string{row, strconv.Itoa(t.callers), thousands(onehop.rate), "", "", "", milliseconds(onehop.p99)}}
	group := fmt.Sprint(t.callers, " callers")
	if t.callers == 1 {
		group = "1 caller"
	}
	plot := func(name string, r result) { l.Bars = append(l.Bars, bar{group, name, r.rate, thousands(r.rate)}) }
	plot(onehopFamily, onehop)
	if len(peers) == 0 {
		return l
	}
	slices.SortFunc(peers, fasterFirst)
	best, tails := peers[0], milliseconds(onehop.p99)+", "+milliseconds(peers[0].p99)
	if t.ratio > 0 && t.callers > 1 {
		tails += " " + verdict(onehop.p99 <= best.p99)
	}
	var untuned result
	var others []string
	seen := map[string]bool{}
	for _, r := range peers {
		if r.tuning == defaults && r.family == best.family {
			untuned = r
		}
		if !seen[r.family] {
			if plot(r.family+", best", r); r.family != best.family {
				others = append(others, r.family+" "+thousands(r.rate))
			}
		}
		if seen[r.family] = true; r.broke {
			others = append(others, "**failed:** "+r.name())
		}
	}
	plot(untuned.name(), untuned)
	ratio := onehop.rate / best.rate
	l.Cells = append(l.Cells[:3], thousands(best.rate), times(ratio), atLeast(ratio, t.ratio), tails,
		best.name(), thousands(untuned.rate), times(onehop.rate/untuned.rate), strings.Join(others, ", "))
	return l
}
