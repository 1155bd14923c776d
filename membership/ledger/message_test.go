package ledger

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onehop-go/onehop/ring"
)

func heartbeat(from, to ring.NodeID, term uint64) message {
	return message{
		lineage{Cluster: testCluster, Founder: 1},
		&pb.Message{Type: pb.MsgHeartbeat.Enum(), From: new(uint64(from)), To: new(uint64(to)), Term: new(term)},
	}
}

func encoded(t testing.TB, m message) [][]byte {
	t.Helper()
	data, err := m.encode()
	must(t, err)
	return [][]byte{data}
}

func appending(entry *pb.Entry) func(*message) {
	return func(m *message) {
		m.Type, m.Index, m.LogTerm, m.Entries = pb.MsgApp.Enum(), new(uint64(1)), new(uint64(1)), []*pb.Entry{entry}
	}
}

func snapshotting(t testing.TB, spoil func(*pb.Snapshot)) func(*message) {
	first, err := foundingState(founding(t, testCluster), 1)
	must(t, err)
	snapshot, err := first.snapshot()
	must(t, err)
	spoil(snapshot)
	return func(m *message) { m.Type, m.Snapshot = pb.MsgSnap.Enum(), snapshot }
}

func malformations(t testing.TB) map[string]func(*message) {
	two := new(uint64(2))
	return map[string]func(*message){
		"no lineage":         func(m *message) { m.lineage = lineage{} },
		"no sender":          func(m *message) { m.From = nil },
		"from itself":        func(m *message) { m.From = m.To },
		"no term":            func(m *message) { m.Term = nil },
		"a huge term":        func(m *message) { m.Term = new(^uint64(0)) },
		"a local type":       func(m *message) { m.Type = pb.MsgHup.Enum() },
		"a proposal":         func(m *message) { m.Type = pb.MsgProp.Enum() },
		"a short context":    func(m *message) { m.Type, m.Context = pb.MsgHeartbeatResp.Enum(), []byte{1} },
		"a gap":              appending(&pb.Entry{Index: new(uint64(5)), Term: two}),
		"a future entry":     appending(&pb.Entry{Index: two, Term: new(uint64(99))}),
		"a short entry":      appending(&pb.Entry{Index: two, Term: two, Data: []byte{1}}),
		"a bad delta":        appending(&pb.Entry{Index: two, Term: two, Data: bytes.Repeat([]byte{0xff}, 20)}),
		"a bad change":       appending(&pb.Entry{Index: two, Term: two, Type: pb.EntryConfChangeV2.Enum(), Data: []byte{0xff}}),
		"no snapshot":        func(m *message) { m.Type = pb.MsgSnap.Enum() },
		"a cut snapshot":     snapshotting(t, func(s *pb.Snapshot) { s.Data = s.Data[:len(s.Data)/2] }),
		"a voterless one":    snapshotting(t, func(s *pb.Snapshot) { s.Metadata.ConfState.Voters = nil }),
		"a voter as learner": snapshotting(t, func(s *pb.Snapshot) { s.Metadata.ConfState.Learners = []uint64{1} }),
	}
}

func TestMalformedMessagesAreErrors(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		for name, spoil := range malformations(c.t) {
			m := heartbeat(1, 2, 5)
			spoil(&m)
			if c.node(2).Receive(encoded(c.t, m)) == nil {
				c.t.Errorf("a message with %s was accepted", name)
			}
		}
		whole := encoded(c.t, heartbeat(1, 2, 5))[0]
		for size := range len(whole) {
			if c.node(2).Receive([][]byte{whole[:size]}) == nil {
				c.t.Errorf("the first %d bytes of a message were accepted", size)
			}
		}
	})
}

func TestStrayMessagesChangeNothing(t *testing.T) {
	for name, stray := range map[string]func(*message){
		"for another node":        func(m *message) { m.To = new(uint64(7)) },
		"of another cluster":      func(m *message) { m.lineage.Cluster++; m.lineage.Generation++ },
		"of a rival founder":      func(m *message) { m.lineage.Founder++ },
		"committing past the end": func(m *message) { m.Commit = new(uint64(1000)) },
		"of a newer generation's candidate": func(m *message) {
			m.Type = pb.MsgPreVote.Enum()
			m.lineage.Generation++
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(c *cluster) {
				c.form(3)
				term, changed := peek(c, 2, termOf), c.node(2).Changed()
				m := heartbeat(3, 2, 50)
				stray(&m)
				must(c.t, c.node(2).Receive(encoded(c.t, m)))
				select {
				case <-changed:
					c.t.Error("the ledger changed")
				case <-time.After(time.Second):
				}
				if got := peek(c, 2, termOf); got != term {
					c.t.Errorf("the term went from %d to %d", term, got)
				}
			})
		})
	}
}

func TestLeaderSurvivesRepliesThatContradictIt(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		term := peek(c, 1, termOf)
		for _, from := range (ids{2, 3}) {
			m := heartbeat(from, 1, term)
			m.Type, m.Context = pb.MsgHeartbeatResp.Enum(), bytes.Repeat([]byte{1}, readContextBytes) // reads never asked for
			must(c.t, c.node(1).Receive(encoded(c.t, m)))
		}
		c.wantEpoch(time.Second, c.change(alter(2, reboot)).Epoch(), 1, 2, 3)
	})
}

func FuzzReceive(f *testing.F) {
	spoilers := malformations(f)
	spoilers["a heartbeat"] = func(*message) {}
	spoilers["a snapshot"] = snapshotting(f, func(s *pb.Snapshot) { s.Metadata.Index = new(uint64(9)) })
	for _, spoil := range spoilers {
		m := heartbeat(2, 1, 5)
		spoil(&m)
		f.Add(encoded(f, m)[0])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		inBubble(t, func(c *cluster) {
			c.form(1)
			c.kill(1)
			l, err := openAlone(c.host(1).disk)
			must(c.t, err)
			_ = l.Receive([][]byte{data}) // refusing it and taking it are both right
			synctest.Wait()
			must(c.t, errors.Join(l.Close(), l.Err()))
			l, err = openAlone(c.host(1).disk)
			must(c.t, err)
			must(c.t, l.Close())
		})
	})
}
