package vnode

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/wait"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

const (
	reportInterval = 100 * time.Millisecond // between repeats of a report that is still true
	reportPause    = 5 * time.Millisecond   // between any two
	reportTimeout  = 3 * time.Second
	suspicionLife  = 2 * time.Second

	// An unchanged pulse is repeated soon if the topology has changed, as the
	// steward may have set it aside. Otherwise that is only in case the news of
	// another steward was missed, and the pause grows with the cluster so that
	// the steward's idle traffic does not.
	pulseRepeat          = 15 * time.Second
	pulseRepeatPerMember = 5 * time.Second
)

type report struct {
	Hail     hail
	Report   steward.Report
	Progress *progressRequest `msgpack:",omitempty"` // from the steward, in place of a report
}

// verdict is the answer to a report.
type verdict struct {
	Hail     hail
	Leader   ring.NodeID // the steward, as the answering node sees it; only the steward weighs a report
	Refusal  string
	Progress *progressReply `msgpack:",omitempty"` // alone, if it was asked for
	// Reuniting tells vetFolder that the whole cluster may still be starting.
	Reuniting bool `msgpack:",omitempty"`
}

// reporter is the node's side of its dealings with the steward.
type reporter struct {
	news wait.Signal

	mu       sync.Mutex
	wish     steward.Wish
	petition *refusable                // of the wish, unless that is to serve
	gone     map[ring.NodeID]time.Time // when a dial last proved it
	leader   ring.NodeID               // by the local ledger
	hint     ring.NodeID               // whom to try next; 0 for the next voter in turn
	turn     int
	spell    uint64          // names the reign that the latest broadcast came from
	reign    context.Context // ends when leader changes, and with it any call to the old one
	endReign context.CancelFunc
}

func (r *reporter) init() {
	r.news, r.gone = wait.NewSignal(), map[ring.NodeID]time.Time{}
	r.reign, r.endReign = context.WithCancel(context.Background())
}

func (r *reporter) alert() { r.news.Send() }

func (r *reporter) currentWish() steward.Wish {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.wish
}

// refusable is a wish that the steward may turn down.
type refusable struct {
	refused chan struct{}
	why     error // set before refused is closed
}

func (r *reporter) wishTo(w steward.Wish) *refusable {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wish != w {
		r.wish, r.petition = w, &refusable{refused: make(chan struct{})}
		r.alert()
	}
	return r.petition
}

// suspect reports whether the suspicion is new.
func (r *reporter) suspect(id ring.NodeID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	fresh := time.Since(r.gone[id]) > suspicionLife
	if r.gone[id] = time.Now(); fresh {
		r.alert()
	}
	return fresh
}

// suspects returns the members in service that gossip or a refused dial says are dead.
func (n *Node) suspects(t *ring.Topology) (ids []ring.NodeID) {
	r := &n.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.gone, func(_ ring.NodeID, at time.Time) bool { return time.Since(at) > suspicionLife })
	for _, m := range t.Members() {
		_, gone := r.gone[m.ID]
		if peer, _ := n.gossip.Lookup(m.ID); m.ID != n.self.ID && !m.Down && (gone || !peer.Alive) {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// telling is a pulse, and the circumstances in which the steward heard it.
type telling struct {
	pulse        *replica.Pulse
	steward      ring.NodeID
	spell, epoch uint64
	at           time.Time
}

// covers reports whether the steward has no need of next.
func (last telling) covers(next telling, members int) bool {
	repeat := pulseRepeat
	if next.epoch == last.epoch {
		repeat = max(repeat, time.Duration(members)*pulseRepeatPerMember)
	}
	return next.pulse == last.pulse && next.steward == last.steward && next.spell == last.spell && next.at.Sub(last.at) < repeat
}

// reportLoop tells the steward whatever the topology does not yet show, until it does.
func (n *Node) reportLoop() {
	n.vetFolder()
	var last telling
	for {
		rest := pulseRepeat
		if t := n.topology(); t != nil {
			r := steward.Report{
				From: n.self, Wish: n.reporter.currentWish(),
				Suspects: n.suspects(t), Stalled: n.replicas.Stalled(), Claims: n.replicas.Claims(),
			}
			next := telling{pulse: n.replicas.Pulse(), epoch: t.Epoch(), at: time.Now()}
			if next.steward, next.spell = n.reporter.steward(); !last.covers(next, len(t.Members())) {
				r.Pulse = next.pulse
			}
			_, member := t.Member(n.self.ID)
			open := !member || !steward.Granted(t, n.self, r.Wish) || len(r.Suspects)+len(r.Stalled)+len(r.Claims) > 0
			if open {
				rest = reportInterval
			}
			if open || r.Pulse != nil {
				v, err := n.tell(n.ctx, r)
				if err != nil {
					rest = min(rest/5, reportInterval)
				} else if n.heed(r.Wish, v); r.Pulse != nil {
					last = next
					last.steward = v.Leader
				}
			}
		}
		if !wait.For(n.ctx, reportPause) || !wait.AtMost(n.ctx, rest, n.reporter.news) {
			return
		}
	}
}

func (n *Node) heed(wish steward.Wish, v verdict) {
	switch {
	case v.Refusal != "" && wish == steward.Serve:
		n.fail(errors.New(v.Refusal))
	case v.Refusal != "":
		r := &n.reporter
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.wish == wish {
			r.wish, r.petition.why = steward.Serve, refusal(v.Refusal)
			close(r.petition.refused)
		}
	case wish == steward.Leave && n.await(n.ctx, v.Hail.Epoch, v.Leader) == nil:
		if _, member := n.topology().Member(n.self.ID); !member {
			n.log.Info("has left the cluster")
			go n.stop(nil, true)
			<-n.ctx.Done()
		}
	}
}

// tell makes one try to have a report weighed.
func (n *Node) tell(ctx context.Context, r steward.Report) (v verdict, err error) {
	if r.From.ID != 0 {
		n.unannounced.Store(false)
	}
	err = n.toSteward(ctx, func(ctx context.Context, to ring.NodeID) (ring.NodeID, error) {
		if v, err = n.send(ctx, to, report{Hail: n.hello(), Report: r}); err == nil {
			n.heard(v.Hail)
		}
		return v.Leader, err
	})
	return v, err
}

func (n *Node) send(ctx context.Context, to ring.NodeID, r report) (verdict, error) {
	if to == n.self.ID {
		return n.handleReport(ctx, r)
	}
	return reportMethod.Call(ctx, n.link(n.control, to), r)
}
