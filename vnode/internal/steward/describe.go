package steward

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// Describe returns the status that a topology shows. Members that are silent
// count as down, and waiting holds any other reasons why it is not settled.
func (s *Steward) Describe(t *ring.Topology, silent map[ring.NodeID]bool, waiting []string, now time.Duration) protocol.ClusterStatus {
	shares, sizes, down := t.Shares(), s.sizes(t), map[ring.NodeID]bool{}
	out := protocol.ClusterStatus{Cluster: t.Cluster().String(), Epoch: t.Epoch(), Plan: s.plan(t, shares, sizes, now)}
	for _, m := range t.Members() {
		m.Down = m.Down || silent[m.ID]
		down[m.ID] = m.Down
		state := State(m)
		if state != "up" {
			waiting = append(waiting, fmt.Sprintf("%s is %s", m.Name, state))
		}
		out.Nodes = append(out.Nodes, protocol.NodeStatus{
			Name: m.Name, Addr: m.Addr, Zone: m.Zone, State: state,
			Tokens: shares[m.ID].Tokens, Share: shares[m.ID].Primary, Voter: m.Voter,
		})
	}
	count := Conditions(t, down)
	out.Moving = count[Moving]
	note := func(n int, what string) {
		if n > 0 {
			waiting = append(waiting, fmt.Sprintf("%d ranges %s", n, what))
		}
	}
	note(count[Stranded], "have no in-sync copy on a node that is up: restart one, or run `demo-node recover`")
	note(count[Short], fmt.Sprintf("lack a copy until its node returns, or has been down for %v", t.Settings().Grace))
	if t.Settings().Paused {
		note(count[Waiting], "wait for `demo-node rebalance resume`")
	} else {
		note(count[Waiting], "wait for approval: see `demo-node rebalance`")
	}
	note(out.Moving, "are moving")
	if !ledger.VotersComplete(t) {
		waiting = append(waiting, "the voters are changing")
	}
	if Braked(t.Members()) {
		out.Notes = append(out.Notes, "many nodes are down at once, so their copies are not being rebuilt; restart them, or give each up with `demo-node leave NAME`")
	}
	describeTables(t, sizes, &out)
	s.describeKeys(t, &out)
	out.Waiting, out.Settled = waiting, len(waiting) == 0
	return out
}

// sizes returns the bytes of each range.
func (s *Steward) sizes(t *ring.Topology) []int64 {
	sizes := make([]int64, t.Len())
	for i, r := range t.Ranges() {
		sizes[i] = s.loadOf(r.Span).Bytes
	}
	return sizes
}

func describeTables(t *ring.Topology, sizes []int64, out *protocol.ClusterStatus) {
	for _, table := range t.Tables() {
		if table.Internal {
			continue
		}
		from, to := t.RangesOf(table)
		status := protocol.TableStatus{Name: table.Name, Strategy: table.Strategy.String(), Ranges: to - from, Replicas: table.Replicas, Cache: table.Cache}
		if first := t.TableAt(from); first.ID != table.ID {
			status.Like = first.Name
		}
		for _, bytes := range sizes[from:to] {
			status.Bytes += bytes
		}
		out.Tables = append(out.Tables, status)
		if n := len(t.Members()); n < table.Replicas {
			out.Notes = append(out.Notes, fmt.Sprintf("table %s has %d of its %d copies, since there are no more nodes", table.Name, n, table.Replicas))
		}
	}
}

// describeKeys names the keys that no placement can spread.
func (s *Steward) describeKeys(t *ring.Topology, out *protocol.ClusterStatus) {
	const maxHotKeys = 10
	for _, m := range t.Members() {
		pulse := s.pulses[m.ID]
		if pulse == nil {
			continue
		}
		for _, key := range pulse.HotKeys {
			key.Node = m.Name
			out.HotKeys = append(out.HotKeys, key)
		}
		for _, giant := range pulse.Giants {
			out.Notes = append(out.Notes, fmt.Sprintf("partition key %.80q of table %s is larger than the split size, and one key cannot be split; spread its data over several keys", giant.Key, giant.Table))
		}
		for _, table := range pulse.Rising {
			note := fmt.Sprintf("the keys of table %s only rise, as dates do, so one range takes all its writes; begin each key with something that varies, such as its source, or use a hashed strategy", table)
			if !slices.Contains(out.Notes, note) {
				out.Notes = append(out.Notes, note)
			}
		}
	}
	slices.SortStableFunc(out.HotKeys, func(a, b protocol.HotKey) int { return cmp.Compare(b.Requests, a.Requests) })
	out.HotKeys = out.HotKeys[:min(len(out.HotKeys), maxHotKeys)]
}
