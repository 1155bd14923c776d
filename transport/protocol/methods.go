package protocol

import (
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
)

// The requests that any node answers, besides those for a row.
const (
	Topology = transport.Method[TopologyRequest, TopologyReply](KindRow + 1)
	Scan     = transport.Method[ScanRequest, ScanReply](KindRow + 2)
	// Init replies whether it founded the cluster.
	Init = transport.Method[ring.Settings, bool](KindRow + 3)
	// Report describes the cluster.
	Report = transport.Method[struct{}, ClusterStatus](KindRow + 4)
	// Leave takes a node's name, and replies once it is no member.
	Leave = transport.Method[string, struct{}](KindRow + 5)
	// Recover takes whether to act, or only to tell what it would give up.
	Recover = transport.Method[bool, Recovery](KindRow + 6)
	Inspect = transport.Method[struct{}, Holdings](KindRow + 7)

	// FirstPeerKind is the lowest kind of request that nodes send only to each other.
	FirstPeerKind = KindRow + 48
)

// Errors that keep their identity across the wire.
var (
	ErrNotFounded = &transport.Error{Code: 1, Text: "the node is in no founded cluster; run `demo-node init` (or Node.Init) once, or start it with a seed to join"}
	ErrRefused    = &transport.Error{Code: 2, Text: "refused"}
)

// TopologyRequest asks what has changed since an epoch.
type TopologyRequest struct{ Epoch uint64 }

// TopologyReply holds the changes, if the node is ahead of the caller.
type TopologyReply struct {
	Cluster ring.ClusterID
	Delta   *ring.Delta
	Time    int64 // cluster time
}

// ScanRequest asks for the rows of a table in some spans.
type ScanRequest struct {
	Epoch uint64
	Table uint32
	Spans []ring.Span
}

// ScanReply is one page. Rest is what the node did not read, be it for lack of
// room or of ownership.
type ScanReply struct {
	Rows []Row
	Rest []ring.Span
}

// Row is a row in a page.
type Row struct {
	_msgpack  struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag
	Key       []byte
	Value     []byte
	Term, Seq uint64
	Document  bool
}

// ClusterStatus describes a cluster.
type ClusterStatus struct {
	Cluster string `json:"cluster"`
	Epoch   uint64 `json:"epoch"`
	// Settled means that a majority of voters confirms this topology, that
	// they are complete, and that every range is where it belongs, with all its copies.
	Settled bool          `json:"settled"`
	Steward string        `json:"steward"`           // the Raft leader's name, if there is one
	Moving  int           `json:"moving"`            // ranges
	Waiting []string      `json:"waiting,omitempty"` // why it is not settled
	Notes   []string      `json:"notes,omitempty"`
	Nodes   []NodeStatus  `json:"nodes"`
	Tables  []TableStatus `json:"tables"`
}

// NodeStatus describes a member.
type NodeStatus struct {
	Name   string  `json:"name"`
	Addr   string  `json:"addr"`
	Zone   string  `json:"zone,omitempty"`
	State  string  `json:"state"` // up, joining, leaving or down
	Tokens int     `json:"tokens"`
	Share  float64 `json:"share"` // of the ring for which it is primary
	Voter  bool    `json:"voter"`
}

// TableStatus describes a table.
type TableStatus struct {
	Name     string `json:"name"`
	Strategy string `json:"strategy"`
	Ranges   int    `json:"ranges"`
	Replicas int    `json:"replicas"`
}

// Recovery says what recovering a cluster gives up.
type Recovery struct {
	Needed       bool
	LostMajority bool
	GivenUp      []string // the members that do not answer
	LostRanges   int      // those with no in-sync copy on a member that answers
	LostShare    float64  // their part of all ranges
	Done         bool
}

// Holdings is what one node stores.
type Holdings struct {
	Name   string
	ID     ring.NodeID
	Epoch  uint64
	Ranges []Digest
	Stray  int    // rows outside the ranges that it holds
	Copied uint64 // rows received by catching up, since it started
}

// Digest sums up a copy of a range. Equal copies have equal digests.
type Digest struct {
	Span ring.Span
	Rows int
	Sum  uint64
}
