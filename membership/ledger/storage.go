package ledger

import (
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onehop-go/onehop/ring"
)

// The log is folded into a snapshot when it has grown by either of these.
const (
	compactAfterEntries = 512
	compactAfterBytes   = 4 << 20
)

// storage is Raft's log, in memory and on disk, with the state that it adds up to.
type storage struct {
	*raft.MemoryStorage // holds no snapshot's data: Snapshot makes it on demand

	file    *logFile
	owner   ring.NodeID
	lineage lineage
	hard    *pb.HardState
	applied state
}

func openStorage(fs vfs.FS, dir string, owner ring.NodeID) (*storage, error) {
	s := &storage{MemoryStorage: raft.NewMemoryStorage(), file: &logFile{fs: fs, dir: dir}, owner: owner}
	head, records, err := s.file.read()
	if err != nil || len(records) == 0 {
		return s, err
	}
	if head.Owner != owner {
		return nil, fmt.Errorf("the log belongs to node %v, not %v; give each node its own folder", head.Owner, owner)
	}
	s.lineage = head.Lineage
	if err := s.replay(records); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	// Writing it anew drops a torn tail, and syncs what a killed process left unsynced.
	return s, s.compact()
}

func (s *storage) replay(records []*record) error {
	for _, r := range records {
		if err := s.absorb(r); err != nil {
			return err
		}
	}
	commit := s.hard.GetCommit()
	if commit < s.applied.index || commit > s.lastIndex() {
		return fmt.Errorf("committed entry %d is missing", commit)
	}
	entries, err := s.entriesAfter(s.applied.index)
	if err != nil {
		return err
	}
	for _, entry := range entries[:commit-s.applied.index] {
		if s.applied, _, err = s.applied.apply(entry); err != nil {
			return err
		}
	}
	return nil
}

// absorb adds a record to the log in memory.
func (s *storage) absorb(r *record) (err error) {
	if !raft.IsEmptySnap(r.GetSnapshot()) {
		if s.applied, err = restoreState(r.GetSnapshot()); err != nil {
			return err
		}
		if err := s.ApplySnapshot(&pb.Snapshot{Metadata: s.applied.metadata()}); err != nil {
			return err
		}
	}
	entries := r.GetEntries()
	for i, entry := range entries {
		if first := entries[0].GetIndex(); first <= s.applied.index || first > s.lastIndex()+1 || entry.GetIndex() != first+uint64(i) {
			return fmt.Errorf("entry %d is out of order", entry.GetIndex())
		}
	}
	s.hard = &pb.HardState{Term: new(r.GetTerm()), Vote: new(r.GetVote()), Commit: new(r.GetCommit())}
	return s.Append(entries)
}

// save makes a Ready durable. Raft would let the commit index go unsynced, but
// then a power cut could take back a topology that the node has acted on, or
// bring back voters that have gone for good.
func (s *storage) save(rd raft.Ready) error {
	hard, snapshot := rd.HardState, !raft.IsEmptySnap(rd.Snapshot)
	if raft.IsEmptyHardState(hard) {
		if len(rd.Entries) == 0 && !snapshot {
			return nil
		}
		hard = s.hard
	}
	r := newRecord(hard, rd.Snapshot, rd.Entries)
	if err := s.absorb(r); err != nil {
		return err
	}
	if snapshot {
		return s.file.replace(header{s.owner, s.lineage}, r)
	}
	return s.file.append(r)
}

// reset starts another log, which is empty if first is the zero state.
func (s *storage) reset(l lineage, first state) error {
	s.MemoryStorage, s.lineage, s.applied = raft.NewMemoryStorage(), l, first
	s.hard = &pb.HardState{Term: new(first.term), Commit: new(first.index)}
	if first.topology != nil {
		if err := s.ApplySnapshot(&pb.Snapshot{Metadata: first.metadata()}); err != nil {
			return err
		}
	}
	return s.compact()
}

func (s *storage) compactIfDue() error {
	first, _ := s.FirstIndex() // cannot fail in memory
	if s.applied.index+1 < first+compactAfterEntries && s.file.appended < compactAfterBytes {
		return nil
	}
	return s.compact()
}

// compact writes the file anew: the applied state, and the entries after it.
func (s *storage) compact() error {
	snapshot, err := s.Snapshot()
	if err != nil {
		return err
	}
	tail, err := s.entriesAfter(s.applied.index)
	if err != nil {
		return err
	}
	if err := s.Compact(s.applied.index); err != nil && !errors.Is(err, raft.ErrCompacted) {
		return err
	}
	return s.file.replace(header{s.owner, s.lineage}, newRecord(s.hard, snapshot, tail))
}

// InitialState implements raft.Storage for a Raft that starts at the applied index.
func (s *storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return s.hard, pb.EnsureConfState(s.applied.conf), nil
}

// Snapshot implements raft.Storage. It gives the applied state rather than the
// last one compacted, because a learner refuses a snapshot from before it was added.
func (s *storage) Snapshot() (*pb.Snapshot, error) {
	if s.applied.topology == nil {
		return &pb.Snapshot{}, nil
	}
	return s.applied.snapshot()
}

func (s *storage) lastIndex() uint64 {
	last, _ := s.LastIndex() // cannot fail in memory
	return last
}

func (s *storage) entriesAfter(index uint64) ([]*pb.Entry, error) {
	if index == s.lastIndex() {
		return nil, nil
	}
	return s.Entries(index+1, s.lastIndex()+1, math.MaxUint64)
}
