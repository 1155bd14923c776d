package history

import (
	"fmt"
	"math"
	"strconv"

	"github.com/anishathalye/porcupine"

	"github.com/onehop-go/onehop/ring"
)

// row is the state of one key in a store that takes one call at a time.
type row struct {
	exists bool
	value  string
	// Writes do not return their version, so the model learns it from the first
	// read after each write. Versions are never reused, and a caller can demand
	// only one that it has read: an unread row matches no demand.
	read    bool
	version ring.Version
}

// step reports whether op could have got its answer from r, and the row after it.
func (r row) step(op *Op) (bool, row) {
	if op.Kind == Get {
		if op.Outcome == NotFound {
			return !r.exists, r
		}
		if op.Unversioned {
			return r.exists && r.value == op.Value, r
		}
		ok := r.exists && r.value == op.Value && (!r.read || r.version == op.Version)
		return ok, row{exists: true, value: r.value, read: true, version: op.Version}
	}
	if op.IfAbsent && r.exists || op.IfVersion && (!r.read || r.version != op.Version) {
		return op.Outcome != OK, r
	}
	if op.Outcome == Conflict {
		return false, r
	}
	switch op.Kind {
	case Put:
		return true, row{exists: true, value: op.Value}
	case Incr:
		return r.incr(op)
	default:
		return true, row{}
	}
}

func (r row) incr(op *Op) (bool, row) {
	var n int64
	if r.exists {
		var err error
		if n, err = strconv.ParseInt(r.value, 10, 64); err != nil {
			return op.Outcome == Unknown, r
		}
	}
	sum := strconv.FormatInt(n+op.Delta, 10)
	return op.Outcome == Unknown || op.Value == sum, row{exists: true, value: sum}
}

func (r row) String() string {
	switch {
	case !r.exists:
		return "no row"
	case r.read:
		return fmt.Sprintf("%.32q %s", r.value, describeVersion(r.version))
	default:
		return fmt.Sprintf("%.32q", r.value)
	}
}

// search looks for an order of one key's calls that explains their answers.
// Its bound is a number of steps, because a time-out never fires while a
// goroutine of a synctest bubble is busy.
type search struct{ stepsLeft int }

func (s *search) exhausted() bool { return s.stepsLeft < 0 }

func (s *search) model() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return row{} },
		Step: func(state, input, _ any) (bool, any) {
			if s.stepsLeft--; s.exhausted() {
				return false, state // refusing every step unwinds the search
			}
			return state.(row).step(input.(*Op))
		},
		DescribeOperation: func(input, _ any) string { return input.(*Op).String() },
	}
}

// operations hands one key's calls to Porcupine. A write of unknown outcome
// never returns, so it may be ordered anywhere after its start; ordered last,
// it is as good as never applied.
func operations(ops []Op) []porcupine.Operation {
	var out []porcupine.Operation
	for i := range ops {
		op := &ops[i]
		o := porcupine.Operation{ClientId: op.Caller, Input: op, Call: op.Call, Return: op.Return}
		if op.Outcome == Unknown {
			o.Return = math.MaxInt64
		}
		if op.Answered() || op.Outcome == Unknown && op.Kind != Get {
			out = append(out, o)
		}
	}
	return out
}
