package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onehop-go/onehop/ring"
)

// command is an entry's content. A new leader's first entry has none.
type command struct {
	ticket uint64
	delta  *ring.Delta
	change *pb.ConfChangeV2
}

const ticketBytes = 8

func encodeProposal(ticket uint64, delta []byte) []byte {
	return append(binary.BigEndian.AppendUint64(nil, ticket), delta...)
}

func decodeCommand(entry *pb.Entry) (command, error) {
	data := entry.GetData()
	switch kind := entry.GetType(); {
	case kind == pb.EntryConfChangeV2:
		change := new(pb.ConfChangeV2)
		if err := proto.Unmarshal(data, change); err != nil {
			return command{}, err
		}
		if how := change.GetTransition(); how != pb.ConfChangeTransitionAuto && how != pb.ConfChangeTransitionJointExplicit {
			return command{}, fmt.Errorf("unknown change of configuration %v", how)
		}
		return command{change: change}, nil
	case kind != pb.EntryNormal:
		return command{}, fmt.Errorf("unknown kind of entry %v", kind)
	case len(data) == 0:
		return command{}, nil
	case len(data) < ticketBytes:
		return command{}, errors.New("the proposal is cut short")
	}
	cmd := command{ticket: binary.BigEndian.Uint64(data), delta: new(ring.Delta)}
	return cmd, cmd.delta.UnmarshalBinary(data[ticketBytes:])
}
