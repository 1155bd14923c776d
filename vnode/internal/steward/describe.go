package steward

import (
	"fmt"

	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// Describe returns the status that a topology shows. Members that are silent
// count as down, and waiting holds any other reasons why it is not settled.
func Describe(t *ring.Topology, silent map[ring.NodeID]bool, waiting []string) protocol.ClusterStatus {
	s := protocol.ClusterStatus{Cluster: t.Cluster().String(), Epoch: t.Epoch()}
	shares, down := t.Shares(), map[ring.NodeID]bool{}
	for _, m := range t.Members() {
		state := m.Phase.String()
		if down[m.ID] = m.Down || silent[m.ID]; down[m.ID] {
			state = "down"
		} else if m.Phase == ring.Active {
			state = "up"
		}
		if state != "up" {
			waiting = append(waiting, fmt.Sprintf("%s is %s", m.Name, state))
		}
		s.Nodes = append(s.Nodes, protocol.NodeStatus{
			Name: m.Name, Addr: m.Addr, Zone: m.Zone, State: state,
			Tokens: shares[m.ID].Tokens, Share: shares[m.ID].Primary, Voter: m.Voter,
		})
	}
	stranded, short := 0, 0
	for _, r := range t.Ranges() {
		switch {
		case Lost(r, down):
			stranded++
		case r.Settled():
		case len(r.Learners) == 0 && len(r.InSync) < len(r.Home):
			short++
		default:
			s.Moving++
		}
	}
	note := func(n int, what string) {
		if n > 0 {
			waiting = append(waiting, fmt.Sprintf("%d ranges %s", n, what))
		}
	}
	note(stranded, "have no in-sync copy on a node that is up: restart one, or run `demo-node recover`")
	note(short, fmt.Sprintf("lack a copy until its node returns, or has been down for %v", t.Settings().Grace))
	note(s.Moving, "are moving")
	if !ledger.VotersComplete(t) {
		waiting = append(waiting, "the voters are changing")
	}
	if Braked(t.Members()) {
		s.Notes = append(s.Notes, "many nodes are down at once, so their copies are not being rebuilt; restart them, or give each up with `demo-node leave NAME`")
	}
	for _, table := range t.Tables() {
		s.Tables = append(s.Tables, protocol.TableStatus{Name: table.Name, Strategy: table.Strategy.String(), Ranges: t.Len(), Replicas: table.Replicas})
		if n := len(t.Members()); n < table.Replicas {
			s.Notes = append(s.Notes, fmt.Sprintf("table %s has %d of its %d copies, since there are no more nodes", table.Name, n, table.Replicas))
		}
	}
	s.Waiting, s.Settled = waiting, len(waiting) == 0
	return s
}

// Lost reports whether all of a range's in-sync copies are on nodes that are down.
func Lost(r ring.Range, down map[ring.NodeID]bool) bool {
	for _, id := range r.InSync {
		if !down[id] {
			return false
		}
	}
	return true
}
