package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	barWidth    = 30
	redrawEvery = 100 * time.Millisecond
	logEvery    = 5 * time.Second
)

// A Progress is a reader that shows how much of its input has been read: as a
// bar on a terminal, and elsewhere as a line now and then.
type Progress struct {
	input io.Reader
	size  int64 // 0 if unknown
	read  atomic.Int64

	out          io.Writer
	redraw       bool
	began, shown time.Time
	width        int // of the line on the terminal
}

// NewProgress follows the reading of input, which has size bytes, or 0 if that
// is unknown.
func NewProgress(out *os.File, input io.Reader, size int64) *Progress {
	p := &Progress{input: input, size: size, out: out, redraw: Is(out), began: time.Now()}
	if !p.redraw {
		p.shown = p.began
	}
	return p
}

func (p *Progress) Read(b []byte) (int, error) {
	n, err := p.input.Read(b)
	p.read.Add(int64(n))
	return n, err
}

// Show reports that so many rows are done. It may run alongside Read.
func (p *Progress) Show(rows int) {
	switch since := time.Since(p.shown); {
	case p.redraw && since >= redrawEvery:
		line := p.line(rows)
		fmt.Fprintf(p.out, "\r%-*s", p.width, line)
		p.width = max(p.width, len(line))
	case since >= logEvery:
		fmt.Fprintln(p.out, p.line(rows))
	default:
		return
	}
	p.shown = time.Now()
}

func (p *Progress) line(rows int) string {
	read := p.read.Load()
	counts := fmt.Sprintf("%d rows, %.1f MiB, %.0f rows/s", rows, float64(read)/(1<<20), float64(rows)/time.Since(p.began).Seconds())
	if p.size == 0 {
		return counts
	}
	read = min(read, p.size) // the file may have grown
	return fmt.Sprintf("[%-*s] %3d%% %s", barWidth, strings.Repeat("=", int(barWidth*read/p.size)), 100*read/p.size, counts)
}

// Clear takes the bar off the terminal.
func (p *Progress) Clear() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
	}
}
