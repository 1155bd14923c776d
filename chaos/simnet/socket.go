package simnet

import (
	"net"
	"os"
	"time"
)

// socket is what streams and datagram sockets share: deadlines and waiting.
type socket struct {
	host                        *Host
	closed                      bool
	readDeadline, writeDeadline time.Time
	readable, writable          signal
}

func (s *socket) init(h *Host) {
	s.host = h
	s.readable.init(h.net)
	s.writable.init(h.net)
}

// check returns the reason why a read or write can wait no longer, if any.
func (s *socket) check(now, deadline time.Time) error {
	switch {
	case s.closed:
		return net.ErrClosed
	case !deadline.IsZero() && !now.Before(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *socket) wake() {
	s.readable.wake()
	s.writable.wake()
}

func (s *socket) shut() {
	s.closed = true
	s.readable.stop()
	s.writable.stop()
}

func (s *socket) SetDeadline(t time.Time) error {
	if err := s.SetReadDeadline(t); err != nil {
		return err
	}
	return s.SetWriteDeadline(t)
}

func (s *socket) SetReadDeadline(t time.Time) error {
	return s.setDeadline(&s.readDeadline, &s.readable, t)
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	return s.setDeadline(&s.writeDeadline, &s.writable, t)
}

func (s *socket) setDeadline(deadline *time.Time, waiters *signal, t time.Time) error {
	s.host.net.mu.Lock()
	defer s.host.net.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	*deadline = t
	waiters.wake()
	return nil
}
