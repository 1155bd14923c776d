package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onehop-go/onehop/ring"
)

// The file is a magic string, a format number, a frame with the header, and a
// frame for each record. A frame is its payload's length, the payload's
// checksum, a checksum of those two and the frame's offset, and the payload.
// Numbers are big-endian, and these have four bytes.
//
// The header and first record arrive by a rename, and every later frame is
// synced before the next is written. So only the last frame can be torn: a bad
// frame with another after it is damage. An empty frame marks a clean close,
// and so vouches for the last record.
const (
	logName   = "ledger.log"
	draftName = "ledger.tmp"

	fileMagic      = "onehop ledger\n"
	fileFormat     = 1
	preambleBytes  = len(fileMagic) + 4
	frameHeadBytes = 12
)

var errDamaged = errors.New("the log is damaged; give this node an empty data folder, so that it joins as a new one")

// header says whose log this is.
type header struct {
	Owner   ring.NodeID
	Lineage lineage
}

// record is one write to the log, in the form that Raft has for the purpose.
type record = pb.Message

func newRecord(hard *pb.HardState, snapshot *pb.Snapshot, entries []*pb.Entry) *record {
	return &record{
		Type: pb.MsgStorageAppend.Enum(),
		Term: new(hard.GetTerm()), Vote: new(hard.GetVote()), Commit: new(hard.GetCommit()),
		Snapshot: snapshot, Entries: entries,
	}
}

// logFile makes each write durable before it returns.
type logFile struct {
	fs  vfs.FS
	dir string

	file     vfs.File // nil before the first replace, and after a failure
	size     int
	appended int // bytes since the last replace
}

// read returns no records if there is no file. It changes nothing.
func (f *logFile) read() (header, []*record, error) {
	file, err := f.fs.Open(f.fs.PathJoin(f.dir, logName))
	if errors.Is(err, fs.ErrNotExist) {
		return header{}, nil, nil
	} else if err != nil {
		return header{}, nil, err
	}
	data, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return header{}, nil, err
	}
	return parseLog(data)
}

func parseLog(data []byte) (head header, records []*record, err error) {
	if len(data) < preambleBytes || !bytes.HasPrefix(data, []byte(fileMagic)) {
		return head, nil, fmt.Errorf("%w: it does not begin as a ledger does", errDamaged)
	}
	if format := binary.BigEndian.Uint32(data[len(fileMagic):]); format != fileFormat {
		return head, nil, fmt.Errorf("the log has format %d and this build reads format %d; run the version that wrote it", format, fileFormat)
	}
	payload, _ := frameAt(data, preambleBytes)
	if _, err := binary.Decode(payload, binary.BigEndian, &head); err != nil {
		return head, nil, fmt.Errorf("%w: bad header", errDamaged)
	}
	at := preambleBytes + frameHeadBytes + len(payload)
	for payload, ok := frameAt(data, at); ok; payload, ok = frameAt(data, at) {
		if len(payload) > 0 {
			r := new(record)
			if err := proto.Unmarshal(payload, r); err != nil {
				return head, nil, fmt.Errorf("%w: at byte %d: %w", errDamaged, at, err)
			}
			records = append(records, r)
		}
		at += frameHeadBytes + len(payload)
	}
	if len(records) == 0 || frameFollows(data, at) {
		return head, nil, fmt.Errorf("%w: bad checksum at byte %d", errDamaged, at)
	}
	return head, records, nil
}

// frameAt returns the payload of the frame at an offset, if it is whole.
func frameAt(data []byte, at int) ([]byte, bool) {
	if len(data)-at < frameHeadBytes {
		return nil, false
	}
	head, rest := data[at:at+frameHeadBytes], data[at+frameHeadBytes:]
	size := binary.BigEndian.Uint32(head)
	if uint64(size) > uint64(len(rest)) || binary.BigEndian.Uint32(head[8:]) != headChecksum(head[:8], at) ||
		binary.BigEndian.Uint32(head[4:]) != crc32.ChecksumIEEE(rest[:size]) {
		return nil, false
	}
	return rest[:size], true
}

func frameFollows(data []byte, at int) bool {
	for at++; at < len(data); at++ {
		if _, ok := frameAt(data, at); ok {
			return true
		}
	}
	return false
}

// headChecksum covers the offset, so that neither zeros nor a copy of a frame
// pass for a frame.
func headChecksum(head []byte, at int) uint32 {
	return crc32.Update(uint32(at), crc32.IEEETable, head)
}

func frame(payload []byte, at int) []byte {
	out := make([]byte, 0, frameHeadBytes+len(payload))
	out = binary.BigEndian.AppendUint32(out, uint32(len(payload)))
	out = binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(payload))
	out = binary.BigEndian.AppendUint32(out, headChecksum(out, at))
	return append(out, payload...)
}

func (f *logFile) append(r *record) error {
	payload, err := proto.Marshal(r)
	if err != nil {
		return err
	}
	return f.appendFrame(payload)
}

func (f *logFile) appendFrame(payload []byte) error {
	data := frame(payload, f.size)
	if err := writeAndSync(f.file, data, f.size); err != nil {
		return errors.Join(err, f.release())
	}
	f.size += len(data)
	f.appended += len(data)
	return nil
}

// replace swaps the whole file, atomically, for one that holds a single record.
func (f *logFile) replace(head header, r *record) error {
	if f.size == 0 {
		if err := f.makeDir(); err != nil {
			return err
		}
	}
	data, err := encodeLog(head, r)
	if err := errors.Join(err, f.release()); err != nil {
		return err
	}
	draftPath, path := f.fs.PathJoin(f.dir, draftName), f.fs.PathJoin(f.dir, logName)
	draft, err := f.fs.Create(draftPath, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Windows renames no file that is open.
	if err := errors.Join(writeAndSync(draft, data, 0), draft.Close()); err != nil {
		return err
	}
	if err := f.fs.Rename(draftPath, path); err != nil {
		return err
	}
	if err := f.syncDir(f.dir); err != nil {
		return err
	}
	file, err := f.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	f.file, f.size, f.appended = file, len(data), 0
	return nil
}

func encodeLog(head header, r *record) ([]byte, error) {
	first, headErr := binary.Append(nil, binary.BigEndian, head)
	second, recordErr := proto.Marshal(r)
	data := binary.BigEndian.AppendUint32([]byte(fileMagic), fileFormat)
	data = append(data, frame(first, len(data))...)
	return append(data, frame(second, len(data))...), errors.Join(headErr, recordErr)
}

func writeAndSync(file vfs.File, data []byte, at int) error {
	if _, err := file.WriteAt(data, int64(at)); err != nil {
		return err
	}
	return file.Sync()
}

// makeDir creates the folder and makes the whole path to it durable, since the
// caller may have created part of it. It stops at a folder that is not ours to
// sync, as one that is unreadable or read-only.
func (f *logFile) makeDir() error {
	if err := f.fs.MkdirAll(f.dir, 0o750); err != nil {
		return err
	}
	for dir := f.fs.PathJoin(f.dir); dir != f.fs.PathDir(dir); dir = f.fs.PathDir(dir) {
		if err := f.syncDir(f.fs.PathDir(dir)); err != nil {
			if foreignDir(err) {
				return nil
			}
			return err
		}
	}
	return nil
}

func foreignDir(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
}

func (f *logFile) syncDir(path string) error {
	dir, err := f.fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// close marks a clean end, unless a write has failed.
func (f *logFile) close() error {
	if f.file == nil {
		return nil
	}
	return errors.Join(f.appendFrame(nil), f.release())
}

func (f *logFile) release() error {
	file := f.file
	if f.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
