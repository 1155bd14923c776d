package main

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// report lays the lines out as a Markdown table, under how they were measured.
func report(s settings, lines []line) string {
	if len(lines) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Medians of %d rounds of %v over %d keys; %s %s/%s, %d cores. Rates are thousands of keys a second.\n\n",
		s.rounds, s.round, s.keys, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	b.WriteString("| store-copies/call | callers | onehop | best peer | ratio | onehop p99, ms | best peer's p99, ms | best peer is | untuned peer | ratio |\n")
	b.WriteString("| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- | ---: | ---: |\n")
	for _, l := range lines {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(l.cells(), " | "))
	}
	return b.String()
}

func (l line) cells() []string {
	onehop, peers := l.results[0], l.results[1:]
	if len(peers) == 0 {
		return []string{l.row, strconv.Itoa(l.callers), thousands(onehop.rate), "", "", milliseconds(onehop.p99), "", "", "", ""}
	}
	best, untuned := slices.MinFunc(peers, fasterFirst), peers[0]
	ratio := func(peer result) string { return fmt.Sprintf("%.2fx", onehop.rate/peer.rate) }
	return []string{
		l.row, strconv.Itoa(l.callers), thousands(onehop.rate), thousands(best.rate), ratio(best),
		milliseconds(onehop.p99), milliseconds(best.p99), best.name, thousands(untuned.rate), ratio(untuned),
	}
}

func (s score) summary() string {
	return fmt.Sprintf("%8sk keys/s, p99 %s ms", thousands(s.rate), milliseconds(s.p99))
}

func thousands(rate float64) string { return fmt.Sprintf("%.1f", rate/1000) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()*1000) }
