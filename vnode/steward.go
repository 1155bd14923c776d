package vnode

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

const (
	stewardTick    = 250 * time.Millisecond // for grace periods
	proposeTimeout = 3 * time.Second
)

// office is the steward's, while this node leads the ledger.
type office struct {
	inbox chan petition

	mu      sync.Mutex
	steward *steward.Steward // a blank one while another node leads
}

// petition is a report that waits for the steward's next step.
type petition struct {
	report steward.Report
	answer chan<- ruling
}

type ruling struct {
	refusal string
	err     error
}

// handleReport checks a report's doubts first, so that the steward's own loop
// never waits for a silent node.
func (n *Node) handleReport(ctx context.Context, req report) (verdict, error) {
	if n.heard(req.Hail); req.Progress != nil {
		return n.handleProgress(ctx, req.Hail, *req.Progress)
	}
	leader, t := n.ledger.Leader(), n.ledger.Topology()
	if leader != n.self.ID {
		return verdict{Hail: n.hello(), Leader: leader}, nil
	}
	if t == nil { // a recovery has just replaced its log
		return verdict{}, ledger.ErrNotLeader
	}
	r := req.Report
	n.gatherProgress(ctx, t, &r)
	doubts := r.Doubts(t)
	answers, err := n.examine(ctx, t, doubts)
	if err != nil {
		return verdict{}, err
	}
	if h, ok := answers[r.From.ID]; ok && (h.Boot != r.From.Boot || h.Wish != r.Wish) {
		return verdict{}, errors.New("the report is out of date")
	}
	r.Silent = map[ring.NodeID]uint64{}
	for _, id := range doubts {
		if _, ok := answers[id]; !ok {
			m, _ := t.Member(id)
			r.Silent[id] = m.Boot
		}
	}

	answer := make(chan ruling, 1)
	select {
	case <-ctx.Done():
		return verdict{}, ctx.Err()
	case n.office.inbox <- petition{r, answer}:
	}
	ruled := <-answer
	return verdict{Hail: n.hello(), Leader: leader, Refusal: ruled.refusal, Reuniting: r.From.ID == 0 && n.reuniting(t)}, ruled.err
}

// stewardLoop runs the steward while this node leads the ledger.
func (n *Node) stewardLoop() {
	leading := false
	for {
		changed := n.ledger.Changed()
		var tick <-chan time.Time
		if leading || n.ledger.Leader() == n.self.ID {
			tick = time.After(stewardTick)
		}
		var petitions []petition
		select {
		case <-n.ctx.Done():
			return
		case <-changed:
		case <-tick:
		case p := <-n.office.inbox:
			petitions = append(petitions, p)
		}
		for more := true; more; {
			select {
			case p := <-n.office.inbox:
				petitions = append(petitions, p)
			default:
				more = false
			}
		}

		var refusals []string
		err := ledger.ErrNotLeader
		if was := leading; was != (n.ledger.Leader() == n.self.ID) {
			leading = !was
			n.office.mu.Lock()
			n.office.steward = n.newSteward()
			n.office.mu.Unlock()
		}
		if leading {
			refusals, err = n.govern(petitions)
		}
		for i, p := range petitions {
			if err != nil {
				p.answer <- ruling{err: err}
			} else {
				p.answer <- ruling{refusal: refusals[i]}
			}
		}
	}
}

// govern takes steps until there is nothing more to change.
func (n *Node) govern(petitions []petition) (refusals []string, err error) {
	var reports []steward.Report
	for _, p := range petitions {
		reports = append(reports, p.report)
	}
	for {
		t := n.ledger.Topology()
		if t == nil { // a recovery has just replaced its log
			return nil, ledger.ErrNotLeader
		}
		n.office.mu.Lock()
		d, err := n.office.steward.Step(t, reports, n.clock.Monotonic())
		n.office.mu.Unlock()
		if err != nil {
			n.log.Error("the steward made an unsound topology", "error", err)
			return nil, err
		}
		if d.Next != nil {
			if err := n.propose(d); errors.Is(err, ledger.ErrStale) && n.ctx.Err() == nil {
				continue // the voters changed meanwhile
			} else if err != nil {
				return nil, err
			}
		}
		if reports != nil {
			refusals, reports = d.Refusals, nil
		}
		if d.Next == nil {
			return refusals, nil
		}
	}
}

func (n *Node) propose(d steward.Decision) error {
	ctx, cancel := context.WithTimeout(n.ctx, proposeTimeout)
	defer cancel()
	if err := n.ledger.Propose(ctx, d.Next); err != nil {
		return err
	}
	if len(d.Reasons) > 0 {
		reasons := slices.Compact(d.Reasons)
		n.log.Info("topology changed", "epoch", d.Next.Epoch(), "why", strings.Join(reasons, "; "))
		n.chronicle(d.Next.Epoch(), reasons)
	}
	if err := n.adopt(d.Next); err != nil { // so that the verdict carries its epoch
		n.fail(err)
		return err
	}
	return nil
}
