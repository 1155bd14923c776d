package chaos

import (
	"io/fs"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// disk is a simulated node's files for one life, with faults on demand.
type disk struct {
	files *vfs.MemFS
	fault atomic.Pointer[diskFault]
	trap  atomic.Pointer[syncTrap]
}

// diskFault makes some kinds of operation fail.
type diskFault struct {
	kinds []errorfs.OpKind
	err   error
}

func syncs() []errorfs.OpKind {
	return []errorfs.OpKind{errorfs.OpFileSync, errorfs.OpFileSyncData, errorfs.OpFileSyncTo}
}

func failingSyncs() *diskFault { return &diskFault{syncs(), syscall.EIO} }

func noSpace() *diskFault {
	return &diskFault{
		[]errorfs.OpKind{errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileWriteAt, errorfs.OpFilePreallocate},
		syscall.ENOSPC,
	}
}

// syncTrap holds syncs back, so that the power can fail between a write and
// its sync. Simulated syncs take no time, so chance would never put it there.
type syncTrap struct {
	sprung  chan struct{} // has room for one
	release chan struct{}
}

func (d *disk) fs() vfs.FS { return errorfs.Wrap(d.files, errorfs.InjectorFunc(d.intercept)) }

func (d *disk) intercept(op errorfs.Op) error {
	if trap := d.trap.Load(); trap != nil && slices.Contains(syncs(), op.Kind) {
		select {
		case trap.sprung <- struct{}{}:
		default:
		}
		<-trap.release
	}
	if fault := d.fault.Load(); fault != nil && slices.Contains(fault.kinds, op.Kind) {
		return &fs.PathError{Op: "write", Path: op.Path, Err: fault.err}
	}
	return nil
}
