package terminal

import (
	"fmt"
	"io"
	"os"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	logEvery    = 5 * time.Second
)

// A Line shows changing news: redrawn in place on a terminal, and elsewhere
// printed now and then.
type Line struct {
	out    io.Writer
	redraw bool
	shown  time.Time
	width  int // on the terminal
}

// NewLine returns a line that shows nothing yet.
func NewLine(out *os.File) *Line {
	l := &Line{out: out, redraw: Is(out)}
	if !l.redraw {
		l.shown = time.Now()
	}
	return l
}

// Show calls text and shows the result, unless it did so a moment ago.
func (l *Line) Show(text func() string) {
	switch since := time.Since(l.shown); {
	case l.redraw && since >= redrawEvery:
		line := text()
		fmt.Fprintf(l.out, "\r%-*s", l.width, line)
		l.width = max(l.width, len(line))
	case since >= logEvery:
		fmt.Fprintln(l.out, text())
	default:
		return
	}
	l.shown = time.Now()
}

// Clear takes the line off the terminal.
func (l *Line) Clear() {
	if l.width > 0 {
		fmt.Fprintf(l.out, "\r%*s\r", l.width, "")
	}
}
