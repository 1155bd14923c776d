// Package history records what callers asked of a store and what it answered,
// and decides whether one correct copy of the data could have answered so.
// It does no I/O of its own and reads no clock, so its verdict on a history is
// the same on any machine, and inside a synctest bubble.
package history

import (
	"fmt"
	"time"

	"github.com/onehop-go/onehop/ring"
)

// Kind is what a call asked for.
type Kind uint8

// The kinds of call. A compare-and-set is a Put or Delete with a condition.
const (
	Get Kind = iota
	Put
	Delete
	Incr
)

// Outcome is how a call ended.
type Outcome uint8

// The outcomes of a call.
const (
	OK       Outcome = iota
	NotFound         // a Get found no row
	Conflict         // a write's condition failed
	Failed           // nothing was applied, and nothing ever will be
	Unknown          // a write that may apply at any time after its start, or never
)

// Op is one call and its answer.
type Op struct {
	Caller int
	Kind   Kind
	Key    string
	// Value is what a Put wrote or a Get read, or the sum that an Incr returned.
	Value string
	Delta int64
	// Version is what a Get saw, or what a write demanded if IfVersion is set.
	// A demanded version must come from an earlier Get in the same history.
	Version             ring.Version
	IfVersion, IfAbsent bool
	// Unversioned marks a Get by a route that shows no versions.
	Unversioned bool
	Outcome     Outcome
	// Call and Return place the start and the end among all starts and ends.
	// They are counts, not times: under fake time many calls share an instant.
	Call, Return int64
	// At and Took are for people; no check reads them.
	At, Took time.Duration
}

// Answered reports whether the store gave a definite answer about the row.
func (op Op) Answered() bool { return op.Outcome < Failed }

// String describes the call and its answer.
func (op Op) String() string { return op.request() + " -> " + op.answer() }

func (op Op) request() string {
	var s string
	switch op.Kind {
	case Get:
		s = fmt.Sprintf("get %q", op.Key)
	case Put:
		s = fmt.Sprintf("put %q %.32q", op.Key, op.Value)
	case Delete:
		s = fmt.Sprintf("delete %q", op.Key)
	case Incr:
		s = fmt.Sprintf("incr %q %d", op.Key, op.Delta)
	}
	switch {
	case op.IfAbsent:
		s += " if absent"
	case op.IfVersion:
		s += " if " + describeVersion(op.Version)
	}
	return s
}

func (op Op) answer() string {
	switch {
	case op.Outcome != OK:
		return [...]string{NotFound: "not found", Conflict: "conflict", Failed: "failed", Unknown: "unknown"}[op.Outcome]
	case op.Kind == Get:
		return fmt.Sprintf("%.32q %s", op.Value, describeVersion(op.Version))
	case op.Kind == Incr:
		return op.Value
	default:
		return "ok"
	}
}

func describeVersion(v ring.Version) string { return fmt.Sprintf("v%d.%d", v.Term, v.Seq) }
