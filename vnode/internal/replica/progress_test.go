package replica_test

import (
	"slices"
	"testing"
	"time"

	"github.com/onehop-go/onehop/vnode/internal/replica"
)

func TestProgressOutlastsARestart(t *testing.T) {
	simulateEach(t, map[string]func(*rig){
		"of a marked write": func(*rig) {},
		"of a quiet range":  func(*rig) { time.Sleep(quiet) },
		"of a split range":  func(r *rig) { r.split() }, // which leaves the mark in one half, and is not synced
	}, func(r *rig, then func(*rig)) {
		old := r.b.set.Progress(r.b.ID)
		r.a.do(r.put("k", "v"))
		then(r)
		want := r.b.set.Progress(r.b.ID)
		if !slices.ContainsFunc(want, func(p replica.Progress) bool {
			return !slices.ContainsFunc(old, func(o replica.Progress) bool { return o.Latest == p.Latest })
		}) {
			r.Fatal("the write made no progress")
		}
		if r.b.restart(); !slices.Equal(r.b.set.Progress(r.b.ID), want) {
			r.Error("the restart changed the copies' progress")
		}
	})
}
