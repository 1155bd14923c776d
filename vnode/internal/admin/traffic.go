package admin

import (
	"time"

	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/replica"
)

// Reading is a node's meter at one moment, as it tells other nodes' dashboards.
type Reading struct {
	Boot              uint64
	At                time.Duration // on its own clock
	Answered, Retried uint64
	Reads, Writes     buckets
}

type buckets [len(replica.LatencyBounds) + 1]uint64

// Read sums a tally up.
func Read(t replica.Tally, boot uint64, at time.Duration) Reading {
	r := Reading{Boot: boot, At: at}
	for op := range replica.Ops {
		for status := range protocol.Statuses {
			if status < protocol.Moved {
				r.Answered += t.Requests[op][status]
			} else {
				r.Retried += t.Requests[op][status]
			}
		}
		if op >= protocol.Ops { // a page takes as long as its rows, which would drown the others' times
			continue
		}
		latency := &r.Writes
		if op == protocol.OpGet {
			latency = &r.Reads
		}
		for i, count := range t.Latency[op].Counts {
			latency[i] += count
		}
	}
	return r
}

// flow is what happened between two readings, on one node or summed over several.
type flow struct {
	answered, retried float64 // a second
	reads, writes     buckets
}

// add counts what a node did between two readings, unless it restarted meanwhile.
func (f *flow) add(before, now Reading) {
	seconds := (now.At - before.At).Seconds()
	if before.Boot != now.Boot || seconds <= 0 {
		return
	}
	f.answered += float64(now.Answered-before.Answered) / seconds
	f.retried += float64(now.Retried-before.Retried) / seconds
	for i := range f.reads {
		f.reads[i] += now.Reads[i] - before.Reads[i]
		f.writes[i] += now.Writes[i] - before.Writes[i]
	}
}

// traffic is a flow as the page shows it.
type traffic struct {
	Answered float64 `json:"answered"`
	Retried  float64 `json:"retried"` // replies that told the client to try again
	Read     latency `json:"read"`
	Write    latency `json:"write"`
}

// latency is in seconds, and zero where there were no requests.
type latency struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

func (f *flow) traffic() traffic {
	of := func(b *buckets) latency { return latency{b.quantile(0.5), b.quantile(0.99)} }
	return traffic{f.answered, f.retried, of(&f.reads), of(&f.writes)}
}

// quantile takes the times to be spread evenly within a bucket.
func (b *buckets) quantile(q float64) (seconds float64) {
	var rank float64
	for _, count := range b {
		rank += q * float64(count)
	}
	if rank == 0 {
		return 0
	}
	for i, bound := range replica.LatencyBounds {
		count := float64(b[i])
		if rank <= count {
			return seconds + (bound.Seconds()-seconds)*rank/count
		}
		seconds, rank = bound.Seconds(), rank-count
	}
	return seconds
}
