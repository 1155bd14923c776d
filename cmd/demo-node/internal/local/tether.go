package local

import (
	"io"
	"os"
	"path/filepath"
)

// A Tether ties a node's life to that of the process that started it. The
// parent holds the node's standard input open, and the system closes it when
// the parent ends, be it by SIGKILL.
type Tether string

// What a tethered node does with its data when it is let go.
const (
	keepData    Tether = "keep"
	discardData Tether = "discard"
)

// Released returns a channel that is closed when the parent lets go. With no
// tether it never is.
func (t Tether) Released(stdin io.Reader) <-chan struct{} {
	if t == "" {
		return nil
	}
	released := make(chan struct{})
	go func() {
		defer close(released)
		_, _ = io.Copy(io.Discard, stdin) // an error is an end too
	}()
	return released
}

// Tidy removes a closed node's folder if it was temporary, as the parent may
// no longer be there to do it.
func (t Tether) Tidy(dir string) error {
	if t != discardData {
		return nil
	}
	err := os.RemoveAll(dir)
	_ = os.Remove(filepath.Dir(dir)) // succeeds for the last node out
	return err
}
