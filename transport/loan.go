package transport

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/onehop-go/onehop/transport/wait"
)

// loanTerm is how late a borrower may notice that its context was cancelled,
// and an idle connection that it is broken.
const loanTerm = 5 * time.Millisecond

// A reader that hands a reply to its caller wakes a second thread, for nothing
// if the caller is alone. So while lone calls come in quick succession, the
// reader lends the socket, a term at a time, and they read their own replies.
type loan struct {
	state    loanState // guarded by the connection's lock, as are the next two
	wanted   bool
	lastLone time.Time

	recall, returned wait.Signal
	term             *time.Timer
}

type loanState uint8

const (
	withReader loanState = iota
	onOffer
	borrowed
)

func newLoan() loan {
	return loan{recall: wait.NewSignal(), returned: wait.NewSignal(), term: time.NewTimer(loanTerm)}
}

// claim reports whether a new call's sender is to read the reply. Otherwise it
// sees to it that somebody else will.
func (l *loan) claim(lone bool) bool {
	if l.wanted = lone; lone && l.state == withReader {
		now := time.Now()
		l.wanted, l.lastLone = now.Sub(l.lastLone) < 2*loanTerm, now
	}
	switch {
	case l.state != onOffer:
	case lone:
		l.state = borrowed
		return true
	default:
		l.recall.Send()
	}
	return false
}

// outlastsLoan reports whether a borrower would be back by its deadline.
func outlastsLoan(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return !ok || time.Until(deadline) > loanTerm
}

// borrow reads once. The caller holds mu, which is released meanwhile.
func (c *Conn) borrow() {
	c.mu.Unlock()
	if _, err := c.receive(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.fail(err)
	}
	c.mu.Lock()
	if l := &c.loan; l.state == withReader {
		l.returned.Send()
	} else if l.state = onOffer; c.calls() > 0 {
		l.recall.Send()
	}
}

// lend is the reader's pause, if the connection is still idle.
func (c *Conn) lend() {
	l := &c.loan
	c.mu.Lock()
	if c.calls() > 0 {
		c.mu.Unlock()
		return
	}
	l.state = onOffer
	c.mu.Unlock()

	l.term.Reset(loanTerm)
	select {
	case <-l.term.C:
	case <-l.recall:
	case <-c.done:
	}
	c.mu.Lock()
	out := l.state == borrowed
	l.state = withReader
	c.mu.Unlock()
	if out { // a deadline fails only on a closed socket, as the read will
		_ = c.sock.SetReadDeadline(time.Now())
		<-l.returned
		_ = c.sock.SetReadDeadline(time.Time{})
	}
}
