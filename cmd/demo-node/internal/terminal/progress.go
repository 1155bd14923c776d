package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const barWidth = 30

// A Progress is a reader that shows how much of its input has been read: as a
// bar on a terminal, and elsewhere as a line now and then.
type Progress struct {
	*Line
	input io.Reader
	size  int64 // 0 if unknown
	read  atomic.Int64
	began time.Time
}

// NewProgress follows the reading of input, which has size bytes, or 0 if that
// is unknown.
func NewProgress(out *os.File, input io.Reader, size int64) *Progress {
	return &Progress{Line: NewLine(out), input: input, size: size, began: time.Now()}
}

func (p *Progress) Read(b []byte) (int, error) {
	n, err := p.input.Read(b)
	p.read.Add(int64(n))
	return n, err
}

// Show reports that so many rows are done. It may run alongside Read.
func (p *Progress) Show(rows int) { p.Line.Show(func() string { return p.text(rows) }) }

func (p *Progress) text(rows int) string {
	read := p.read.Load()
	counts := fmt.Sprintf("%d rows, %.1f MiB, %.0f rows/s", rows, float64(read)/(1<<20), float64(rows)/time.Since(p.began).Seconds())
	if p.size == 0 {
		return counts
	}
	read = min(read, p.size) // the file may have grown
	return fmt.Sprintf("[%-*s] %3d%% %s", barWidth, strings.Repeat("=", int(barWidth*read/p.size)), 100*read/p.size, counts)
}
