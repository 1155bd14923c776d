package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/onehop-go/onehop/chaos/history"
)

// Timeline returns what was done to the cluster, and what it did in turn.
func (c *Cluster) Timeline() []Event {
	events, _ := c.journal.snapshot()
	return events
}

// Logs returns the timeline and the logs of all nodes and clients, merged.
// Each line starts with the seconds since the cluster started, and its source.
func (c *Cluster) Logs() string {
	_, lines := c.journal.snapshot()
	return string(lines)
}

// Dump writes the evidence into a new temporary folder, and returns its path:
// timeline.txt, nodes.log, and if a history was wrong, history.txt and
// history.html, which show it. It works after Close too.
func (c *Cluster) Dump() (dir string, err error) {
	events, lines := c.journal.snapshot()
	timeline := fmt.Appendf(nil, "seed %d\n", c.opts.Seed)
	var notes []history.Note
	for _, e := range events {
		timeline = fmt.Appendln(timeline, e)
		notes = append(notes, history.Note(e))
	}
	if err := c.Err(); err != nil {
		timeline = fmt.Appendf(timeline, "\n%v\n", err)
	}
	files := map[string][]byte{"timeline.txt": timeline, "nodes.log": lines}
	if v := c.violation.Load(); v != nil {
		var page, text bytes.Buffer
		if err := v.WritePage(&page, notes); err != nil {
			return "", err
		}
		for _, op := range v.Ops {
			fmt.Fprintf(&text, "%11.6f %11.6f  caller %-2d %v\n", op.At.Seconds(), (op.At + op.Took).Seconds(), op.Caller, op)
		}
		files["history.html"], files["history.txt"] = page.Bytes(), text.Bytes()
	}
	if dir, err = os.MkdirTemp("", fmt.Sprintf("onehop-chaos-seed%d-", c.opts.Seed)); err != nil {
		return "", err
	}
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir, err
}
