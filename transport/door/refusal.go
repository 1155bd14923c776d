package door

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// ErrDenied matches every failure of two ends to authenticate each other.
var ErrDenied = errors.New("access denied")

// Reasons for a refusal, as the side that reports them sees it.
var (
	ErrSecretHere  = fmt.Errorf("%w: this side has a secret and the peer has none; give both the same --secret-file", ErrDenied)
	ErrSecretThere = fmt.Errorf("%w: the peer requires a secret or certificate (TLS) and this side has none; give it the cluster's --secret-file (in Go, its secure.Credentials)", ErrDenied)
	ErrWrongSecret = fmt.Errorf("%w: the peer has a different secret; give both the same --secret-file", ErrDenied)
	ErrFull        = errors.New("the node has as many connections as it allows; share clients, or raise its --max-connections")
)

// Notice is a server's answer in place of a greeting. Each is longer than any
// greeting, so the caller's read ends, and is told apart within its first bytes.
type Notice string

// The notices. The caller of a node with no secret speaks TLS, and sees only five bytes.
const (
	NeedsSecret Notice = "-AUTH this onehop node requires TLS\r\n"
	HasNoSecret Notice = "-OPEN this onehop node does not use TLS\r\n"
	Full        Notice = "-FULL this onehop node has too many connections\r\n"

	noticeTag = 5
)

// Refusal returns the meaning of a notice, from its start, or nil if it is none.
func Refusal(start []byte) error {
	for notice, err := range map[Notice]error{NeedsSecret: ErrSecretThere, HasNoSecret: ErrSecretHere, Full: ErrFull} {
		if bytes.HasPrefix(start, []byte(notice[:noticeTag])) {
			return err
		}
	}
	return nil
}

const (
	linger       = time.Second
	maxDiscarded = 64 << 10
)

// TurnAway sends a notice, which may be empty, and waits a moment for the caller
// to hang up: closing a socket with unread input can destroy what was sent last.
func TurnAway(sock net.Conn, notice Notice) {
	_ = sock.SetDeadline(time.Now().Add(linger)) // fails only if closed, as the rest will
	_, _ = io.WriteString(sock, string(notice))
	_, _ = io.CopyN(io.Discard, sock, maxDiscarded)
}

const (
	newsPeriod = time.Minute
	maxNews    = 16
)

// News picks the refusals that are worth logging: each reason once a period, and
// only so many reasons, since a stranger may call many times a second.
type News struct {
	mu        sync.Mutex
	told      map[string]bool
	periodEnd time.Time
}

// Fresh reports whether to log a reason now.
func (n *News) Fresh(why error) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if now := time.Now(); now.After(n.periodEnd) {
		n.periodEnd, n.told = now.Add(newsPeriod), map[string]bool{}
	}
	reason := why.Error()
	if op, ok := errors.AsType[*net.OpError](why); ok {
		reason = op.Err.Error() // without the port, which is new each time
	}
	if n.told[reason] || len(n.told) == maxNews {
		return false
	}
	n.told[reason] = true
	return true
}
