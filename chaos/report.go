package chaos

import (
	"errors"
	"fmt"
	"time"

	"github.com/onehop-go/onehop/chaos/history"
)

// maxReported bounds how many problems of one kind a report spells out.
const maxReported = 5

// What a report may hold besides the errors of package history, for [errors.Is].
var (
	ErrTooLittleWork = errors.New("the run did too little to prove anything")
	ErrCallerError   = errors.New("a caller got an error")
	ErrStall         = errors.New("a call stalled")
	ErrNotSettled    = errors.New("the cluster did not settle")
	ErrDiverged      = errors.New("replicas differ")
	ErrStray         = errors.New("a node keeps rows that it does not own")

	ErrTorn       = errors.New("a read saw part of an atomic write")
	ErrMissed     = errors.New("a search missed a row that matched throughout")
	ErrPhantom    = errors.New("a search found a row that at no time was there and matched")
	ErrRepeated   = errors.New("a search repeated a row")
	ErrDisordered = errors.New("a scan was out of order")
	ErrLagging    = errors.New("an asynchronous index did not catch up")
)

// Tally counts a load's calls.
type Tally struct {
	Answered     int           // calls that got an answer, be it "not found" or a conflict
	Writes       int           // of those, the writes that were applied
	Searches     int           // scans and queries that came to their end
	Errors       int           // calls that got no answer, and searches that did not end well
	Unknown      int           // of those, the writes that may have been applied
	FirstError   error         // names the call
	LongestStall time.Duration // the slowest call's time
	Slowest      history.Op
}

func (t *Tally) add(op history.Op, err error) {
	if op.Took > t.LongestStall {
		t.LongestStall, t.Slowest = op.Took, op
	}
	if op.Answered() {
		t.Answered++
		if op.Kind != history.Get && op.Outcome == history.OK {
			t.Writes++
		}
		return
	}
	t.Errors++
	if op.Outcome == history.Unknown {
		t.Unknown++
	}
	if t.FirstError == nil {
		t.FirstError = fmt.Errorf("%v, begun at %v: %w", op, op.At.Round(time.Millisecond), err)
	}
}

func (t *Tally) addSearch(s *search) {
	if s.err == nil {
		t.Searches++
	} else if t.Errors++; t.FirstError == nil {
		t.FirstError = fmt.Errorf("%v: %w", s, s.err)
	}
}

// check holds the counts against what the workload demands.
func (t Tally) check(w Workload) (problems []error) {
	if t.Answered < w.MinCalls || t.Writes == 0 {
		problems = append(problems, fmt.Errorf("%w: %d calls were answered and %d wrote; it takes %d, and a write",
			ErrTooLittleWork, t.Answered, t.Writes, w.MinCalls))
	}
	if w.Quiet > 0 && t.Errors > 0 {
		problems = append(problems, fmt.Errorf("%w (%d in all): %w", ErrCallerError, t.Errors, t.FirstError))
	}
	if w.Quiet > 0 && t.LongestStall > w.Quiet {
		problems = append(problems, fmt.Errorf("%w: %v, begun at %v, took %v; the limit is %v", ErrStall,
			t.Slowest, t.Slowest.At.Round(time.Millisecond), t.LongestStall.Round(time.Millisecond), w.Quiet))
	}
	return problems
}

// Report is the verdict on a load.
type Report struct {
	Tally
	Keys     int     // how many keys' histories were checked
	Problems []error // empty if the run passed
}

// Err joins the problems; it is nil if the run passed.
func (r Report) Err() error { return errors.Join(r.Problems...) }

// String sums the report up in one line.
func (r Report) String() string {
	searches := ""
	if r.Searches > 0 {
		searches = fmt.Sprintf(", %d scans and queries", r.Searches)
	}
	return fmt.Sprintf("%d calls answered (%d writes) on %d keys%s, %d caller errors (%d of unknown outcome), longest stall %v, %d problems",
		r.Answered, r.Writes, r.Keys, searches, r.Errors, r.Unknown, r.LongestStall.Round(time.Millisecond), len(r.Problems))
}
