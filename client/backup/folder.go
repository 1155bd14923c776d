package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	privateFolder fs.FileMode = 0o700
	privateFile   fs.FileMode = 0o600

	syncBytes = 4 << 20 // written before a sync is worth starting
)

// output is the folder of a backup that is being written.
type output struct {
	dir  string
	made []string // the paths that were not there before
}

// claim makes dir, unless it is there and holds nothing but what a fresh volume does.
func claim(dir string) (*output, error) {
	o := &output{dir: dir}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		o.made = append(o.made, dir)
		return o, os.MkdirAll(dir, privateFolder)
	} else if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && !strings.HasPrefix(name, ".") {
			return nil, fmt.Errorf("it holds %q, and a backup never replaces anything; choose an empty or new folder", name)
		}
	}
	// A shared folder such as /tmp, or one that is not ours, stays as it is. The files are private anyway.
	if info, err := os.Stat(dir); err == nil && info.Mode()&fs.ModeSticky == 0 {
		_ = os.Chmod(dir, privateFolder)
	}
	return o, nil
}

// write makes a file, and returns once it would outlive a power cut.
func (o *output) write(name string, fill func(io.Writer) error) error {
	path := filepath.Join(o.dir, name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return err
	}
	o.made = append(o.made, path)
	if err := errors.Join(fillDurably(file, fill), file.Close()); err != nil {
		return err
	}
	return syncFolder(o.dir)
}

type syncWriter interface {
	io.Writer
	Sync() error
}

// fillDurably has the disk work while fill does, so that little is left for the last sync.
func fillDurably(file syncWriter, fill func(io.Writer) error) error {
	w := &eagerWriter{file: file}
	w.syncs.SetLimit(1)
	// The system may report a failed write to one sync only, so each counts.
	if err := cmp.Or(fill(w), w.syncs.Wait()); err != nil {
		return err
	}
	return file.Sync()
}

// An eagerWriter syncs its file in the background as it grows.
type eagerWriter struct {
	file     syncWriter
	syncs    errgroup.Group
	unsynced int
}

func (w *eagerWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if w.unsynced += n; w.unsynced >= syncBytes && w.syncs.TryGo(w.file.Sync) {
		w.unsynced = 0
	}
	return n, err
}

// keep makes the folder's own name durable, if it is new.
func (o *output) keep() error {
	if !slices.Contains(o.made, o.dir) {
		return nil
	}
	return syncFolder(filepath.Join(o.dir, ".."))
}

// discard removes what was made, as far as it can. What stays has no manifest.
func (o *output) discard() {
	for _, path := range slices.Backward(o.made) {
		_ = os.Remove(path)
	}
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" { // it cannot, and journals names by itself
		return nil
	}
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) { // a drop box may be written to, and not read
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
