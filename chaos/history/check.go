package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/anishathalye/porcupine"
)

// maxSteps bounds the search for one key: a few seconds, and some hundred megabytes.
const maxSteps = 5_000_000

// What can be wrong with a key's history, for [errors.Is].
var (
	ErrLost            = errors.New("an acknowledged write was lost")
	ErrDoubled         = errors.New("a write was applied twice, or after it had failed")
	ErrNotLinearizable = errors.New("no order of the calls explains their answers")
	ErrUndecided       = errors.New("the history is too tangled to check; use fewer callers a key, or change keys more often")
)

// Violation is a key whose history was not shown to be correct.
type Violation struct {
	Key string
	Ops []Op // the key's calls, in the order of their starts
	Err error
}

// Error names the key and what is wrong.
func (v *Violation) Error() string { return fmt.Sprintf("key %q: %v", v.Key, v.Err) }

// Unwrap returns Err.
func (v *Violation) Unwrap() error { return v.Err }

// Check returns the keys whose calls are not linearizable, in key order. Every
// key must have been absent when the history began.
func Check(ops []Op) []*Violation {
	byKey := map[string][]Op{}
	for _, op := range ops {
		byKey[op.Key] = append(byKey[op.Key], op)
	}
	var found []*Violation
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		ops := byKey[key]
		slices.SortFunc(ops, func(a, b Op) int { return cmp.Compare(a.Call, b.Call) })
		// The first two are special cases of the third that can say what went wrong.
		err := cmp.Or(checkKept(ops), checkCounter(ops))
		if err == nil {
			err = checkLinearizable(ops, maxSteps)
		}
		if err != nil {
			found = append(found, &Violation{Key: key, Ops: ops, Err: err})
		}
	}
	return found
}

// checkKept finds a row that is missing though it was written and never deleted.
func checkKept(ops []Op) error {
	if slices.ContainsFunc(ops, func(op Op) bool { return op.Kind == Delete }) {
		return nil
	}
	var first *Op // of the acknowledged writes so far, the first to return
	for i, op := range ops {
		switch {
		case op.Kind != Get && op.Outcome == OK && (first == nil || op.Return < first.Return):
			first = &ops[i]
		case op.Outcome == NotFound && first != nil && first.Return < op.Call:
			return fmt.Errorf("%w: %v at %v, then %v at %v", ErrLost, first, first.At, op, op.At)
		}
	}
	return nil
}

// checkCounter holds the last read of a key that only ever rose between the
// increments acknowledged before it and all that may have been applied.
func checkCounter(ops []Op) error {
	last := ops[len(ops)-1]
	got, err := strconv.ParseInt(last.Value, 10, 64)
	if isCount := err == nil && last.Kind == Get && last.Outcome == OK; !isCount {
		return nil
	}
	var least, most int64
	for _, op := range ops {
		switch {
		case op.Kind == Get:
		case op.Kind != Incr || op.Delta < 0:
			return nil
		case op.Outcome == OK && op.Return < last.Call:
			least += op.Delta
			most += op.Delta
		case op.Outcome == OK || op.Outcome == Unknown:
			most += op.Delta
		}
	}
	switch {
	case got < least:
		return fmt.Errorf("%w: the counter is %d after acknowledged increments of %d", ErrLost, got, least)
	case got > most:
		return fmt.Errorf("%w: the counter is %d after increments of at most %d", ErrDoubled, got, most)
	}
	return nil
}

func checkLinearizable(ops []Op, steps int) error {
	s := search{stepsLeft: steps}
	if porcupine.CheckOperations(s.model(), operations(ops)) {
		return nil
	}
	if s.exhausted() {
		return ErrUndecided
	}
	op := firstUnexplained(ops, steps)
	return fmt.Errorf("%w: the search ends at caller %d's %v at %v", ErrNotLinearizable, op.Caller, op, op.At)
}

// firstUnexplained returns the earliest answer that the longest valid order leaves out.
func firstUnexplained(ops []Op, steps int) Op {
	s := search{stepsLeft: steps}
	_, info := porcupine.CheckOperationsVerbose(s.model(), operations(ops), 0)
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	explained := map[*Op]bool{}
	for _, o := range longest {
		explained[o.Input.(*Op)] = true
	}
	var first *Op
	for i := range ops {
		if op := &ops[i]; op.Answered() && !explained[op] && (first == nil || op.Return < first.Return) {
			first = op
		}
	}
	return *cmp.Or(first, &ops[0])
}
