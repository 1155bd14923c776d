package membership

import (
	"cmp"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/ring"
)

// An unpinned node keeps company with the first cluster it meets, and refuses
// others, so that it carries nothing from one to another. It is free again when
// no pinned node of that cluster has been heard of for this long.
const companyLasts = 10 * time.Second

func (v *view) pin(id ring.ClusterID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if id != v.self.Cluster {
		v.self.Cluster, v.company = id, 0
		v.dropStaleEpoch()
		v.notify()
	}
}

// pinSpread reports whether memberlist has this node's present cluster.
func (v *view) pinSpread() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.find(v.boot).Cluster == v.self.Cluster
}

// foreign reports whether peers of that cluster are hidden from callers.
func (v *view) foreign(id ring.ClusterID) bool {
	return differ(id, cmp.Or(v.self.Cluster, v.company))
}

func differ(a, b ring.ClusterID) bool { return a != 0 && b != 0 && a != b }

// side returns the cluster that this node mixes with, or zero for any.
func (v *view) side() ring.ClusterID {
	if v.self.Cluster == 0 && time.Now().Before(v.companyUntil) {
		return v.company
	}
	return v.self.Cluster
}

func (v *view) hello() hello {
	v.mu.Lock()
	defer v.mu.Unlock()
	return hello{from: v.boot, cluster: v.side(), pinned: v.self.Cluster != 0}
}

// admit decides whether to listen to a node of that cluster.
func (v *view) admit(id ring.ClusterID, pinned bool) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if ours := v.side(); differ(id, ours) {
		return fmt.Errorf("it is of another cluster, %016x, and this node is of %016x; check the seeds and addresses of both", uint64(id), uint64(ours))
	}
	if pinned && v.self.Cluster == 0 {
		v.companyUntil = time.Now().Add(companyLasts)
		if v.company != id {
			v.company = id
			v.dropStaleEpoch()
			v.notify()
		}
	}
	return nil
}
