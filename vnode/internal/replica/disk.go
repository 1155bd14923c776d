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
type ownDisk struct {
	set      *Set
	shared   bool // the last sync served several items
	courtesy wait.Courtesy
}

func (*ownDisk) launch([]item) bool                      { return false }
func (d *ownDisk) deliver(context.Context, []item) error { return d.set.check(d.set.Store.Sync()) }

// gather makes syncs fewer when the processor is what is short, as one costs as
// much as many writes. It lets whoever is ready run first, for as long as that
// adds to the batch. A lone writer has nobody to wait for.
func (d *ownDisk) gather(st *stream) {
	for turn := 0; d.shared && turn < maxGatherTurns; turn++ {
		d.courtesy.GiveWay(syncCourtesy)
		if runtime.Gosched(); !st.topUp() {
			break
		}
	}
	d.shared = len(st.batch) > 1
}
