package steward

import (
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// plan sums up the difference between where ranges are and where they belong.
func (s *Steward) plan(t *ring.Topology, shares map[ring.NodeID]ring.Share, sizes []int64, now time.Duration) protocol.Plan {
	set := t.Settings()
	p := protocol.Plan{Manual: set.Manual, Paused: set.Paused, Throttle: set.Throttle, Copied: s.copied}
	before, after, sending := map[ring.NodeID]int64{}, map[ring.NodeID]int64{}, map[ring.NodeID]int64{}
	done := t.Edit()
	for i, r := range t.Ranges() {
		bytes := sizes[i]
		for _, id := range r.InSync {
			before[id] += bytes
		}
		for _, id := range r.Home {
			if after[id] += bytes; !slices.Contains(r.InSync, id) {
				p.Bytes += bytes
				sending[r.Primary()] += bytes
			}
		}
		if r.Settled() {
			continue
		}
		done.SetReplicas(i, r.Home, nil)
		if p.Ranges++; set.Manual && r.Planned > set.Approved {
			p.Unapproved++
		}
		if _, measured := s.loads[r.Span]; !measured {
			p.Unmeasured++
		}
	}

	// The busiest sender at the throttle, or the pace so far if that is slower.
	var seconds float64
	for _, bytes := range sending {
		seconds = max(seconds, float64(bytes)/float64(set.Throttle))
	}
	if s.pace.bytes > 0 {
		seconds = max(seconds, (now-s.pace.since).Seconds()*float64(p.Bytes)/float64(s.pace.bytes))
	}
	p.Remaining = time.Duration(seconds * float64(time.Second))

	goal := shares
	if p.Ranges > 0 {
		if next, err := done.Done(); err == nil {
			goal = next.Shares()
		}
	}
	for _, m := range t.Members() {
		p.Nodes = append(p.Nodes, protocol.PlannedNode{
			Name: m.Name, ShareBefore: shares[m.ID].Primary, ShareAfter: goal[m.ID].Primary,
			BytesBefore: before[m.ID], BytesAfter: after[m.ID],
		})
	}
	return p
}
