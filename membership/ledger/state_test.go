package ledger

import (
	"errors"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onehop-go/onehop/ring"
)

func proposalEntry(t testing.TB, next *ring.Topology) *pb.Entry {
	t.Helper()
	delta, err := next.Since(next.Epoch() - 1).MarshalBinary()
	must(t, err)
	return &pb.Entry{Data: encodeProposal(1, delta)}
}

func changeEntry(t testing.TB, how pb.ConfChangeTransition, list []*pb.ConfChangeSingle) *pb.Entry {
	t.Helper()
	data, err := proto.Marshal(&pb.ConfChangeV2{Transition: how.Enum(), Changes: list})
	must(t, err)
	return &pb.Entry{Type: pb.EntryConfChangeV2.Enum(), Data: data}
}

// The leader logs entries without waiting for earlier ones, so these races are settled when they are applied.
func TestRacesBetweenEntries(t *testing.T) {
	base := edited(t, founding(t, testCluster), func(d *ring.Draft) { alter(2, healthy)(d); alter(3, healthy)(d) })
	var (
		promote = changeEntry(t, pb.ConfChangeTransitionJointExplicit, changes(pb.ConfChangeAddNode, ids{2, 3}))
		finish  = changeEntry(t, pb.ConfChangeTransitionAuto, nil)
		remove  = proposalEntry(t, edited(t, base, func(d *ring.Draft) { d.RemoveMember(3) }))
		touch   = proposalEntry(t, edited(t, base, alter(2, reboot)))
		usurp   = proposalEntry(t, edited(t, base, alter(2, func(m *ring.Member) { m.Voter = true })))
	)
	for name, tc := range map[string]struct {
		entries []*pb.Entry
		refusal error // of the last
		voters  ids
	}{
		"two proposals":               {[]*pb.Entry{touch, remove}, ErrStale, ids{1}},
		"promoting a removed member":  {[]*pb.Entry{remove, promote}, ErrStale, ids{1}},
		"removing a promoted member":  {[]*pb.Entry{promote, remove}, ErrStale, ids{1}},
		"a proposal during promotion": {[]*pb.Entry{promote, touch, finish}, nil, ids{1, 2, 3}},
		"a proposal after promotion":  {[]*pb.Entry{promote, finish, touch}, ErrStale, ids{1, 2, 3}},
		"a proposal that sets Voter":  {[]*pb.Entry{usurp}, errVoterChange, ids{1}},
	} {
		s, err := foundingState(base, 1)
		must(t, err)
		var last verdict
		for _, entry := range tc.entries {
			s, last, err = s.apply(entry)
			must(t, err)
		}
		if got := markedVoters(s.topology); !errors.Is(last.refusal, tc.refusal) || !slices.Equal(got, tc.voters) {
			t.Errorf("%s: got %v and voters %v, want %v and %v", name, last.refusal, got, tc.refusal, tc.voters)
		}
	}
}
