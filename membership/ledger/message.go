package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onehop-go/onehop/ring"
)

const (
	messageFormat    = 1
	readContextBytes = 8       // what Raft puts in a heartbeat that confirms reads
	maxCounter       = 1 << 62 // terms and indexes stay far from overflow
)

// lineage names one Raft log. Terms and indexes of different lineages have
// nothing to do with each other. The founder tells apart two recoveries that
// took the same generation.
type lineage struct {
	Cluster    ring.ClusterID // 0 before the first log
	Generation uint64
	Founder    ring.NodeID // 0 while there is no log
}

// supersedes reports whether a node gives up its old log for one of lineage l.
func (l lineage) supersedes(old lineage) bool {
	if old.Cluster != 0 && old.Cluster != l.Cluster {
		return false
	}
	return l.Generation > old.Generation || l.Generation == old.Generation && old.Founder == 0
}

// message travels as a format byte, the lineage's three big-endian numbers, and
// Raft's protobuf.
type message struct {
	lineage lineage
	*pb.Message
}

func (m message) sender() ring.NodeID { return ring.NodeID(m.GetFrom()) }

func (m message) fromLeader() bool {
	kind := m.GetType()
	return kind == pb.MsgApp || kind == pb.MsgHeartbeat || kind == pb.MsgSnap
}

func (m message) encode() ([]byte, error) {
	head, err := binary.Append([]byte{messageFormat}, binary.BigEndian, m.lineage)
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{}.MarshalAppend(head, m.Message)
}

func decodeMessage(data []byte) (message, error) {
	if len(data) == 0 || data[0] != messageFormat {
		return message{}, fmt.Errorf("it is not of format %d; run the same version on all nodes", messageFormat)
	}
	m := message{Message: new(pb.Message)}
	n, err := binary.Decode(data[1:], binary.BigEndian, &m.lineage)
	if err != nil {
		return message{}, err
	}
	if err := proto.Unmarshal(data[1+n:], m.Message); err != nil {
		return message{}, err
	}
	return m, m.check()
}

// check refuses what no ledger sends, since Raft trusts its peers.
func (m message) check() error {
	switch {
	case m.lineage.Cluster == 0 || m.lineage.Founder == 0:
		return errors.New("it names no log")
	case !validID(m.GetFrom()) || m.GetFrom() == m.GetTo():
		return fmt.Errorf("it cannot come from node %v", m.sender())
	case m.GetTerm() == 0 || max(m.GetTerm(), m.GetIndex()) > maxCounter:
		return errors.New("its term or index is out of range")
	}
	switch m.GetType() {
	case pb.MsgApp:
		return m.checkEntries()
	case pb.MsgSnap:
		return m.checkSnapshot()
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		if n := len(m.GetContext()); n != 0 && n != readContextBytes {
			return fmt.Errorf("its context has %d bytes", n)
		}
		return nil
	case pb.MsgAppResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgTimeoutNow:
		return nil
	default:
		return fmt.Errorf("ledgers do not exchange %v", m.GetType())
	}
}

func (m message) checkEntries() error {
	index, term := m.GetIndex(), m.GetLogTerm()
	if index == 0 || term == 0 {
		return errors.New("its entries follow nothing")
	}
	for _, entry := range m.GetEntries() {
		if entry.GetIndex() != index+1 || entry.GetTerm() < term || entry.GetTerm() > m.GetTerm() {
			return fmt.Errorf("the entry after %d is out of order", index)
		}
		if _, err := decodeCommand(entry); err != nil {
			return err
		}
		index, term = entry.GetIndex(), entry.GetTerm()
	}
	return nil
}

func (m message) checkSnapshot() error {
	s, err := restoreState(m.GetSnapshot())
	if err != nil {
		return err
	}
	if s.topology.Cluster() != m.lineage.Cluster || s.topology.Generation() < m.lineage.Generation || s.term > m.GetTerm() {
		return errors.New("its snapshot belongs to another log")
	}
	return nil
}
