//go:build !linux || race

package transport

import (
	"io"
	"net"
)

// Quick returns a connection's reader and writer. The race detector learns
// that a reply follows its request only from ordinary system calls.
func Quick(conn net.Conn) (io.Reader, io.Writer) { return conn, conn }
