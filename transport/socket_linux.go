//go:build !race

package transport

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// A raw call is invisible to the scheduler, so it must be short.
const maxRawWrite = 512 << 10

// Quick returns a connection's reader and writer, for one goroutine each.
//
// On a plain socket they make raw system calls, which never block there. An
// ordinary one wakes the runtime's monitor thread, which then takes the
// processor away from any write that lasts 20 µs, as those on loopback do.
func Quick(conn net.Conn) (io.Reader, io.Writer) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn, conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn, conn // it is closed, and will say so
	}
	return newRawEnd("read", syscall.SYS_READ, raw.Read), newRawEnd("write", syscall.SYS_WRITE, raw.Write)
}

// rawEnd is one direction of a socket.
type rawEnd struct {
	name  string
	poll  func(func(fd uintptr) (done bool)) error
	try   func(fd uintptr) (done bool)
	buf   []byte
	n     uintptr
	errno syscall.Errno
}

func newRawEnd(name string, trap uintptr, poll func(func(uintptr) bool) error) *rawEnd {
	e := &rawEnd{name: name, poll: poll}
	e.try = func(fd uintptr) bool {
		for e.errno = syscall.EINTR; e.errno == syscall.EINTR; {
			e.n, _, e.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(e.buf))), uintptr(len(e.buf)))
		}
		return e.errno != syscall.EAGAIN
	}
	return e
}

func (e *rawEnd) transfer(buf []byte) (int, error) {
	e.buf = buf
	err := e.poll(e.try)
	if e.buf = nil; err == nil && e.errno != 0 {
		err = os.NewSyscallError(e.name, e.errno)
	}
	if err != nil {
		return 0, err
	}
	return int(e.n), nil
}

func (e *rawEnd) Read(buf []byte) (int, error) {
	n, err := e.transfer(buf)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (e *rawEnd) Write(buf []byte) (written int, err error) {
	for written < len(buf) && err == nil {
		var n int
		n, err = e.transfer(buf[written:min(len(buf), written+maxRawWrite)])
		written += n
	}
	return written, err
}
