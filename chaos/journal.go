package chaos

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// maxLogBytes bounds the logs kept in memory; past it the older half goes.
const maxLogBytes = 64 << 20

// Event is one line of a run's timeline.
type Event struct {
	At   time.Duration // since the cluster started; fake time if it is simulated
	Text string
}

// String gives the time and the text.
func (e Event) String() string { return fmt.Sprintf("%8.3fs  %s", e.At.Seconds(), e.Text) }

// journal merges the timeline and the logs of all nodes and clients, on one clock.
type journal struct {
	start time.Time
	live  io.Writer // gets each line as it is written; may be nil

	mu     sync.Mutex
	events []Event
	lines  []byte
}

func (j *journal) now() time.Duration { return time.Since(j.start) }

func (j *journal) event(text string) Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	e := Event{At: j.now(), Text: text}
	j.events = append(j.events, e)
	j.add("chaos", []byte("*** "+text))
	return e
}

// note adds a line to the logs but not to the timeline.
func (j *journal) note(source, text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.add(source, []byte(text))
}

func (j *journal) add(source string, line []byte) {
	if len(j.lines) > maxLogBytes {
		_, newer, _ := bytes.Cut(j.lines[len(j.lines)/2:], []byte("\n"))
		j.lines = slices.Clone(newer)
	}
	end := len(j.lines)
	j.lines = fmt.Appendf(j.lines, "%11.6f %-8s %s\n", j.now().Seconds(), source, line)
	if j.live != nil {
		_, _ = j.live.Write(j.lines[end:]) // a copy for watching; the record is in lines
	}
}

func (j *journal) snapshot() (events []Event, lines []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.events), slices.Clip(j.lines)
}

// logStream is what one node or client writes to the journal.
type logStream struct {
	journal *journal
	source  string
	partial []byte
	muted   bool
}

func (j *journal) stream(source string) *logStream { return &logStream{journal: j, source: source} }

func (s *logStream) Write(p []byte) (int, error) {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if s.muted {
		return len(p), nil
	}
	s.partial = append(s.partial, p...)
	for {
		line, after, whole := bytes.Cut(s.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		s.journal.add(s.source, line)
		s.partial = after
	}
}

// mute drops what a simulated node says after its death.
func (s *logStream) mute() {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	s.muted = true
}

// newLogger leaves the time out, because the journal adds its own.
func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey && len(groups) == 0 {
				return slog.Attr{}
			}
			return a
		},
	}))
}
