package replica

import (
	"context"
	"runtime"

	"github.com/onehop-go/onehop/transport/wait"
)

const (
	maxGatherTurns = 4
	syncCourtesy   = 2
)

// ownDisk carries the stream whose acknowledgement is a sync. The batches that
// this node has applied as a backup wait in it too.
type ownDisk struct{ *Set }

func (ownDisk) launch([]item) bool                      { return false }
func (d ownDisk) deliver(context.Context, []item) error { return d.check(d.Store.Sync()) }

// gather makes syncs fewer when the processor is what is short, as one costs
// as much as thirty writes. It lets whoever is ready run first, for as long as
// that adds to the batch.
func (st *stream) gather(courtesy *wait.Courtesy) {
	for range maxGatherTurns {
		courtesy.GiveWay(syncCourtesy)
		if runtime.Gosched(); !st.topUp() {
			return
		}
	}
}
