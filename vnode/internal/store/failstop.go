package store

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// failStopFS stands between Pebble and a disk that may fail.
//
// Pebble answers a failed write to its log or manifest with a panic, often on a
// goroutine of its own, and retries a failed flush for ever. So it is never
// told. From the first failure on, no change reaches the disk, which stays as
// if the process had been killed at that moment: a state that Pebble recovers
// from. Meanwhile every change seems to succeed, which lets Pebble close.
//
// Pebble's word therefore counts only if failure returns nil afterwards.
type failStopFS struct {
	vfs.FS
	cause   atomic.Pointer[error]
	explain func(cause error) error // words a failure for the user
	onFail  func(error)             // called once, perhaps under Pebble's locks
}

// failure returns what stopped the disk, or nil.
func (fs *failStopFS) failure() error {
	if cause := fs.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (fs *failStopFS) fail(cause error) {
	if err := fs.explain(cause); fs.cause.CompareAndSwap(nil, &err) {
		fs.onFail(err)
	}
}

// attempt runs op unless the disk has stopped, and stops the disk if op fails.
// It returns what Pebble is to be told, which is always nil.
func (fs *failStopFS) attempt(op func() error) error {
	if fs.failure() == nil {
		if err := op(); err != nil {
			fs.fail(err)
		}
	}
	return nil
}

// open attempts to open a file for changes, and makes one up if it cannot.
func (fs *failStopFS) open(op func() (vfs.File, error)) (vfs.File, error) {
	f := &failStopFile{File: vfs.NewMemFile(nil), fs: fs}
	return f, fs.attempt(func() error {
		opened, err := op()
		if err == nil {
			f.File = opened
		}
		return err
	})
}

func (fs *failStopFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.Create(name, category) })
}

func (fs *failStopFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenReadWrite(name, category, opts...) })
}

func (fs *failStopFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.ReuseForWrite(from, to, category) })
}

func (fs *failStopFS) OpenDir(name string) (vfs.File, error) {
	return fs.open(func() (vfs.File, error) { return fs.FS.OpenDir(name) })
}

func (fs *failStopFS) Link(from, to string) error {
	return fs.attempt(func() error { return fs.FS.Link(from, to) })
}

func (fs *failStopFS) Rename(from, to string) error {
	return fs.attempt(func() error { return fs.FS.Rename(from, to) })
}

func (fs *failStopFS) MkdirAll(dir string, perm os.FileMode) error {
	return fs.attempt(func() error { return fs.FS.MkdirAll(dir, perm) })
}

func (fs *failStopFS) RemoveAll(name string) error {
	return fs.attempt(func() error { return fs.FS.RemoveAll(name) })
}

func (fs *failStopFS) Remove(name string) error {
	return fs.attempt(func() error {
		if err := fs.FS.Remove(name); !os.IsNotExist(err) {
			return err
		}
		return nil
	})
}

// Open and Stat refuse once the disk has stopped, because files written since
// are cut short, and Pebble would take a wrong size for a broken invariant.
func (fs *failStopFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if err := fs.failure(); err != nil {
		return nil, err
	}
	return fs.FS.Open(name, opts...)
}

func (fs *failStopFS) Stat(name string) (vfs.FileInfo, error) {
	if err := fs.failure(); err != nil {
		return nil, err
	}
	return fs.FS.Stat(name)
}

// List changes nothing, but Pebble leaks goroutines if it fails late in Open.
func (fs *failStopFS) List(dir string) (names []string, _ error) {
	err := fs.attempt(func() (err error) {
		names, err = fs.FS.List(dir)
		return err
	})
	return names, err
}

// GetDiskUsage only tunes compactions, so its failure is none of the disk's.
func (fs *failStopFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := fs.FS.GetDiskUsage(path)
	if err != nil {
		return usage, vfs.ErrUnsupported
	}
	return usage, nil
}

// Lock does nothing: the whole data folder is locked already.
func (*failStopFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (fs *failStopFS) Unwrap() vfs.FS { return fs.FS }

type failStopFile struct {
	vfs.File
	fs *failStopFS
}

func (f *failStopFile) Write(p []byte) (int, error) {
	return len(p), f.fs.attempt(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f *failStopFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.fs.attempt(func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
}

func (f *failStopFile) Sync() error     { return f.fs.attempt(f.File.Sync) }
func (f *failStopFile) SyncData() error { return f.fs.attempt(f.File.SyncData) }

func (f *failStopFile) SyncTo(length int64) (fullSync bool, _ error) {
	err := f.fs.attempt(func() (err error) {
		fullSync, err = f.File.SyncTo(length)
		return err
	})
	return fullSync, err
}

// Preallocate is a hint that some file systems refuse. If the disk is really
// full, a write will say so.
func (f *failStopFile) Preallocate(offset, length int64) error {
	return f.fs.attempt(func() error {
		_ = f.File.Preallocate(offset, length)
		return nil
	})
}

// Stat changes nothing, but Pebble panics if it fails on a log that it reuses.
func (f *failStopFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		f.fs.fail(err)
		return vfs.NewMemFile(nil).Stat()
	}
	return info, nil
}

func (f *failStopFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.fs.fail(err)
	}
	return nil
}
