package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
)

// A log file is a run of groups, each the changes that one sync covered:
//
//	length (4 bytes) | checksum of that and its offset (4) | checksum of the changes (8) | changes
//
// A group is synced before the next is written, so only the last can be torn.
const (
	logPrefix, logSuffix = "changes-", ".log"
	groupHeader          = 16

	// A sync that grows a file has to commit the file system's journal too. So
	// while groups are small, zeros go ahead of them, up to this many at a time.
	maxPadding    = 256 << 10
	smallGroup    = 16 << 10
	maxKeptBuffer = 4 << 20
)

// changeLog makes changes durable before they are in Pebble's tables. Its
// errors go to its file system, which stops the store.
type changeLog struct {
	fs  *failStopFS
	dir string

	mu      sync.Mutex
	pending []byte       // the next group
	added   int64        // bytes of changes, ever
	size    atomic.Int64 // the same, since the last rotation

	turn          chan struct{} // a lock that is held across a sync, for the rest
	synced        int64
	spare         []byte
	number        int
	file          vfs.File
	offset, grown int64
}

func (l *changeLog) add(changes []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		l.pending = append(l.pending, make([]byte, groupHeader)...)
	}
	l.pending, l.added = append(l.pending, changes...), l.added+int64(len(changes))
	l.size.Add(int64(len(changes)))
}

// sync returns once all that was added before it is durable. Callers share groups.
func (l *changeLog) sync() {
	l.mu.Lock()
	wanted := l.added
	l.mu.Unlock()
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.synced < wanted {
		l.writeGroup()
	}
}

func (l *changeLog) writeGroup() {
	l.mu.Lock()
	group := l.pending
	l.pending, l.synced = l.spare[:0], l.added
	l.mu.Unlock()
	if size := int64(len(group)); size > 0 {
		binary.LittleEndian.PutUint32(group, uint32(size-groupHeader))
		binary.LittleEndian.PutUint32(group[4:], headerSum(group, l.offset))
		binary.LittleEndian.PutUint64(group[8:], xxh3.Hash(group[groupHeader:]))
		if l.offset+size > l.grown && size <= smallGroup {
			group = append(group, make([]byte, min(l.offset, maxPadding))...)
		}
		_, _ = l.file.WriteAt(group, l.offset)
		_ = l.file.SyncData()
		l.offset, l.grown = l.offset+size, max(l.grown, l.offset+int64(len(group)))
	}
	if l.spare = nil; cap(group) <= maxKeptBuffer {
		l.spare = group
	}
}

func headerSum(header []byte, offset int64) uint32 {
	return uint32(xxh3.HashSeed(header[:4], uint64(offset)))
}

func (l *changeLog) path(number int) string {
	return l.fs.PathJoin(l.dir, fmt.Sprintf("%s%09d%s", logPrefix, number, logSuffix))
}

// logNumber returns 0 for a file that is no log.
func logNumber(name string) int {
	rest, begins := strings.CutPrefix(name, logPrefix)
	digits, ends := strings.CutSuffix(rest, logSuffix)
	if number, err := strconv.Atoi(digits); begins && ends && err == nil {
		return number
	}
	return 0
}

// rotate begins a new file, and returns the path of the one before.
func (l *changeLog) rotate() (old string) {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.size.Store(0); l.file != nil {
		l.writeGroup()
		_ = l.file.Close()
	}
	l.number, l.offset, l.grown = l.number+1, 0, 0
	l.file, _ = l.fs.Create(l.path(l.number), vfs.WriteCategoryUnspecified)
	_ = syncAndClose(l.fs.OpenDir(l.dir))
	return l.path(l.number - 1)
}

// remove is durable on return: an older file must never outlast a newer one.
func (l *changeLog) remove(path string) {
	_ = l.fs.Remove(path)
	_ = syncAndClose(l.fs.OpenDir(l.dir))
}

// close ends the log with a group that changes nothing, so that damage to the
// one before it cannot pass for a torn write.
func (l *changeLog) close() {
	if l.sync(); l.file != nil {
		l.add([]byte{byte(pebble.InternalKeyKindDelete), 1, noteSpace}) // of a note without a key
		l.sync()
		_ = l.file.Close()
	}
}

// replay passes on each group that an earlier life logged, and returns the files' paths.
func (l *changeLog) replay(apply func(changes []byte) error) (paths []string, err error) {
	names, _ := l.fs.List(l.dir)
	names = slices.DeleteFunc(names, func(name string) bool { return logNumber(name) == 0 })
	slices.Sort(names)
	last := 0 // the last that was written to: a recovery that is cut short leaves an empty one
	for i, name := range names {
		if info, err := l.fs.Stat(l.fs.PathJoin(l.dir, name)); err != nil {
			return nil, err
		} else if l.number = logNumber(name); info.Size() > 0 {
			last = i
		}
	}
	for i, name := range names {
		paths = append(paths, l.fs.PathJoin(l.dir, name))
		// What was read must stay, if the power fails when part of it is in tables.
		_ = syncAndClose(l.fs.OpenReadWrite(paths[i], vfs.WriteCategoryUnspecified))
		f, err := l.fs.Open(paths[i])
		if err != nil {
			return nil, err
		}
		var data bytes.Buffer
		if info, err := f.Stat(); err == nil {
			data.Grow(int(info.Size()) + bytes.MinRead)
		}
		_, err = io.Copy(&data, f)
		if err = errors.Join(err, f.Close()); err == nil {
			err = replayFile(data.Bytes(), i >= last, apply)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return paths, nil
}

func replayFile(data []byte, last bool, apply func(changes []byte) error) error {
	offset := 0
	for changes := groupAt(data, offset); changes != nil; changes = groupAt(data, offset) {
		if err := apply(changes); err != nil {
			return err
		}
		offset += groupHeader + len(changes)
	}
	for later := offset; later < len(data); later++ {
		if !last && data[later] != 0 || groupAt(data, later) != nil {
			return fmt.Errorf("the checksum of synced changes at byte %d is wrong", offset)
		}
	}
	return nil
}

// groupAt returns the changes of the group at an offset, or nil if there is no whole one.
func groupAt(data []byte, offset int) []byte {
	group := data[offset:]
	if len(group) < groupHeader {
		return nil
	}
	size := int64(binary.LittleEndian.Uint32(group))
	if size == 0 || size > int64(len(group)-groupHeader) || binary.LittleEndian.Uint32(group[4:]) != headerSum(group, int64(offset)) {
		return nil
	}
	if changes := group[groupHeader:][:size]; xxh3.Hash(changes) == binary.LittleEndian.Uint64(group[8:]) {
		return changes
	}
	return nil
}
