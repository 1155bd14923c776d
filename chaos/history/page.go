package history

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// Note is an event to draw beside the calls, such as a fault.
type Note struct {
	At   time.Duration // on the same clock as [Op.At]
	Text string
}

// WritePage writes an HTML page that draws the key's calls, one caller a line,
// with the longest orders that explain them, and the notes.
func (v *Violation) WritePage(w io.Writer, notes []Note) error {
	s := search{stepsLeft: maxSteps}
	model := s.model()
	model.DescribeOperation = func(input, _ any) string {
		op := input.(*Op)
		return inert(fmt.Sprintf("%v (%v)", op, op.At.Round(time.Millisecond)))
	}
	model.DescribeState = func(state any) string { return inert(state.(row).String()) }
	_, info := porcupine.CheckOperationsVerbose(model, operations(v.Ops), 0)
	for _, note := range notes {
		info.AddAnnotations([]porcupine.Annotation{{
			Tag:         "faults",
			Start:       v.place(note.At),
			Description: inert(fmt.Sprintf("%s (%v)", note.Text, note.At.Round(time.Millisecond))),
		}})
	}
	s.stepsLeft = maxSteps // drawing replays the orders
	return porcupine.Visualize(model, info, w)
}

// place turns a time into a position among the calls.
func (v *Violation) place(at time.Duration) int64 {
	for _, op := range v.Ops {
		if op.At >= at {
			return op.Call
		}
	}
	return v.Ops[len(v.Ops)-1].Return
}

// inert keeps keys and values from becoming markup. Porcupine shows the same
// string as text in one place and as HTML in another, so entities would not do.
func inert(s string) string { return strings.NewReplacer("<", `\x3c`, "&", `\x26`).Replace(s) }
