package membership

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/onehop-go/onehop/ring"
)

const (
	forgetAfter  = 5 * time.Minute
	maxForgotten = 64 // addresses kept of forgotten peers

	// A slow node refutes each verdict just too late. After freeReturns from the
	// dead, it counts as alive only once it has stayed up for probation. The count
	// starts again after flapWindow without a change.
	freeReturns = 2
	flapWindow  = 15 * time.Second
	probation   = 3 * time.Second
)

// view is what this node believes. Its methods never block, log or call
// memberlist, so they are safe to call under memberlist's lock.
type view struct {
	boot bootID

	mu      sync.Mutex
	self    Peer
	boots   map[ring.NodeID][]*record // as memberlist has them, this node's included
	digest  uint64                    // of the records that are up
	changed chan struct{}

	company      ring.ClusterID // the cluster that an unpinned node mixes with
	companyUntil time.Time

	epoch   uint64 // this node's own
	heard   report // the newest that a live peer has
	repeats int    // how many more packets should carry the newest epoch

	remembered, forgotten []string
	lastLoss              time.Time // of a peer; at first, the start
}

// record is one boot of a node. It is up while memberlist says so, and Alive
// when it is up and not on probation.
type record struct {
	Peer
	started uint64
	at      string // the "ip:port" of its gossip
	up      bool
	since   time.Time // when up last changed
	returns int
}

func newView(self Peer) *view {
	now := time.Now()
	return &view{
		boot:     bootID{self.ID, uint64(now.UnixNano())},
		self:     self,
		boots:    map[ring.NodeID][]*record{},
		changed:  make(chan struct{}),
		lastLoss: now,
	}
}

func (r *record) hash() uint64 {
	return xxh3.Hash(appendWords(nil, uint64(r.ID), r.started, uint64(r.Cluster)))
}

func (v *view) find(b bootID) *record {
	for _, r := range v.boots[b.id] {
		if r.started == b.started {
			return r
		}
	}
	return nil
}

// observe records memberlist's word that a boot is up, with these details, or down.
func (v *view) observe(b bootID, p Peer, at string, up bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	before, _ := v.peer(b.id)
	now := time.Now()
	r := v.find(b)
	if r == nil {
		r = &record{started: b.started}
		v.boots[b.id] = append(v.boots[b.id], r)
	}
	if r.up {
		v.digest ^= r.hash()
	}
	if up != r.up {
		if now.Sub(r.since) > flapWindow {
			r.returns = 0
		}
		if up && !r.since.IsZero() {
			r.returns++
		}
		r.up, r.since = up, now
		r.Alive = up && r.returns <= freeReturns
	}
	p.Alive = r.Alive
	r.Peer, r.at = p, at
	if up {
		v.digest ^= r.hash()
	} else {
		v.lastLoss = now
	}
	after, _ := v.peer(b.id)
	if v.dropStaleEpoch() || after != before {
		v.notify()
	}
}

// tidy ends probations and forgets the long dead.
func (v *view) tidy() {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	for id, boots := range v.boots {
		before, _ := v.peer(id)
		for _, r := range boots {
			r.Alive = r.Alive || r.up && now.Sub(r.since) >= probation
		}
		v.boots[id] = slices.DeleteFunc(boots, func(r *record) bool {
			return !r.up && now.Sub(r.since) >= forgetAfter
		})
		if len(v.boots[id]) == 0 {
			delete(v.boots, id)
			if before.Addr != "" && !slices.Contains(v.forgotten, before.Addr) {
				v.forgotten = append(v.forgotten[max(0, len(v.forgotten)+1-maxForgotten):], before.Addr)
			}
		}
		if after, _ := v.peer(id); after != before {
			v.notify()
		}
	}
}

// peer picks among a node's boots. Being alive comes before being newer, so a
// clock that was set back misleads only until the old boot is found dead.
func (v *view) peer(id ring.NodeID) (Peer, bool) {
	if id == v.self.ID {
		return v.self, true
	}
	var best *record
	for _, r := range v.boots[id] {
		if best == nil || r.Alive && !best.Alive || r.Alive == best.Alive && r.started > best.started {
			best = r
		}
	}
	if best == nil || v.foreign(best.Cluster) {
		return Peer{}, false
	}
	return best.Peer, true
}

func (v *view) lookup(id ring.NodeID) (Peer, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.peer(id)
}

func (v *view) peers() []Peer {
	v.mu.Lock()
	peers := make([]Peer, 0, len(v.boots))
	for id := range v.boots {
		if p, ok := v.peer(id); ok {
			peers = append(peers, p)
		}
	}
	v.mu.Unlock()
	slices.SortFunc(peers, func(a, b Peer) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return peers
}

func (v *view) size() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.boots)
}

func (v *view) isUp(b bootID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.find(b)
	return r != nil && r.up
}

func (v *view) remember(addrs []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.remembered = addrs
}

// addresses returns those where a boot is up, and the others that are worth a call.
func (v *view) addresses() (up map[string]bool, missing []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	up = make(map[string]bool, len(v.boots))
	missing = slices.Clone(v.remembered)
	if len(missing) == 0 {
		missing = slices.Clone(v.forgotten)
	}
	for id, boots := range v.boots {
		for _, r := range boots {
			if r.up {
				up[r.Addr], up[r.at] = true, true
			}
		}
		if p, ok := v.peer(id); ok && !p.Alive {
			missing = append(missing, p.Addr)
		}
	}
	return up, slices.DeleteFunc(missing, func(addr string) bool { return up[addr] })
}

func (v *view) sinceLoss() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	return time.Since(v.lastLoss)
}

func (v *view) nextChange() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed
}

func (v *view) notify() {
	close(v.changed)
	v.changed = make(chan struct{})
}
