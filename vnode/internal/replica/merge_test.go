package replica_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
)

// simulateHalves runs f on a key-ordered table of two ranges, which meet at "m".
func simulateHalves(t *testing.T, f func(*rig)) {
	simulateWith(t, ring.Settings{Strategy: ring.Ordered}, false, func(r *rig) {
		r.splitAt("m")
		f(r)
	})
}

func (r *rig) splitAt(key string) {
	r.agree(func(d *ring.Draft) {
		row := r.rowKey(key)
		if err := d.Split(r.topology().Locate(row), d.Tables()[0].Cut(row), false); err != nil {
			r.Fatal(err)
		}
	})
	r.announce()
}

func (r *rig) merge() {
	r.agree(func(d *ring.Draft) {
		if err := d.Merge(0); err != nil {
			r.Fatal(err)
		}
	})
	r.announce()
}

func TestMergeNeedsEqualCopiesAndNoLearners(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		ab, c := []ring.NodeID{r.a.ID, r.b.ID}, []ring.NodeID{r.c.ID}
		for name, tc := range map[string]struct{ inSync, learners []ring.NodeID }{
			"another backup":  {inSync: []ring.NodeID{r.a.ID, r.c.ID}},
			"another primary": {inSync: []ring.NodeID{r.b.ID, r.a.ID}},
			"a learner":       {ab, c},
		} {
			for odd := range 2 {
				d := r.topology().Edit()
				d.SetReplicas(odd, tc.inSync, tc.learners)
				if d.SetReplicas(1-odd, ab, nil); d.Merge(0) == nil {
					r.Errorf("range %d has %s, and was merged", odd, name)
				}
			}
		}
	})
}

func TestMergeRepairsTheWritesUnderWayInBothHalves(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		r.cut(r.a, r.c)
		writes := []protocol.Request{r.incr("a"), r.incr("z")}
		for _, q := range writes {
			r.a.send(q).waits()
		}
		r.merge()
		r.net.HealAll()
		for _, q := range writes {
			r.a.send(get(q.Key)).gives("1")
			r.c.stores(q.Key, "1")
		}
		r.appoint(nodes{r.c, r.b})
		r.c.retryOnce(writes)
	})
}

func TestVersionsRiseThroughAMergeOfUnequalTerms(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		r.agree(func(d *ring.Draft) { d.Renew(1) })
		r.announce()
		r.a.do(r.put("z", "1"))
		before := r.a.send(get("z")).is(protocol.OK).reply.Version
		r.merge()
		r.a.do(r.put("z", "2"))
		if after := r.a.send(get("z")).is(protocol.OK).reply.Version; after.Compare(before) <= 0 {
			r.Errorf("version %v followed %v", after, before)
		}
		r.b.stores("z", "2")
	})
}

func TestSplitReleasesAReaderWaitingOnTheOtherHalf(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		r.a.lease()
		r.cut(r.a, r.b)
		write := r.a.send(r.del("z")).waits()
		read := r.a.send(get("n")).waits() // an absence waits for any delete in its range
		r.splitAt("t")
		write.waits()
		r.net.HealAll()
		write.is(protocol.OK)
		start := time.Now()
		if read.gives(absent); time.Since(start) > moment {
			r.Errorf("the reader waited %v longer than the write", time.Since(start))
		}
	})
}

func TestHalvesInheritTermAndLearners(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		r.appoint(nodes{r.a, r.b}, r.c)
		whole := r.topology().Range(1)
		r.splitAt("t")
		for _, half := range []ring.Range{r.topology().Range(1), r.topology().Range(2)} {
			if half.Term != whole.Term || half.Revision == whole.Revision || !half.Holds(r.c.ID) {
				r.Errorf("%+v was split into %+v", whole, half)
			}
		}
	})
}

func TestLoneCopyServesAMergedRangeOnlyOnceItsWritesAreSynced(t *testing.T) {
	simulateHalves(t, func(r *rig) {
		r.appoint(nodes{r.a})
		r.agree(func(d *ring.Draft) {
			d.RemoveMember(r.b.ID)
			d.RemoveMember(r.c.ID)
		})
		r.announce(r.a)
		time.Sleep(quiet)
		r.a.disk.syncs.shut()
		write := r.a.send(r.put("k", "v")).waits()
		r.merge()
		write.is(protocol.InDoubt)
		read := r.a.send(get("k")).waits()
		r.a.disk.syncs.open()
		read.gives("v")
	})
}
