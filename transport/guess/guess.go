// Package guess checks the passwords given at a port, and bounds the rate at
// which wrong ones can be tried. Applications do not need it.
//
// Delaying the answer to a wrong password would bound nothing: a guesser takes
// the lack of a quick yes for a no, and calls again. So each address has an
// allowance of wrong passwords, and while that is spent, the right one gets
// the same refusal as any other.
package guess

import (
	"crypto/sha256"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/onehop-go/onehop/transport/secure"
)

// Interval is the time in which an address earns another guess.
const Interval = 5 * time.Second

const (
	burst      = 10   // guesses that an address can save up
	maxRepeats = 4    // an address's latest wrong passwords, which it may repeat for nothing
	maxUnknown = 1024 // addresses with an allowance of their own that have never been right
	maxKnown   = 4096 // and those that have
	ipv6Subnet = 64   // bits; one machine can use every address of its subnet
)

// The ways in which a check fails.
var (
	ErrWrong   = errors.New("wrong password")
	ErrTooMany = errors.New("too many wrong passwords from this address or others; try again in a few seconds")
)

// Limit holds the allowances at one port. The zero value is ready.
type Limit struct {
	mu sync.Mutex
	// Only the right password adds to known, so guessers displace nobody there.
	known    map[netip.Addr]*allowance
	unknown  map[netip.Addr]*allowance // by subnet
	overflow *allowance                // shared by those for whom unknown has no room
	swept    time.Time
}

// Caller is one connection. It is not safe for concurrent use.
type Caller struct {
	limit  *Limit
	addr   netip.Addr
	proven bool // its latest password was right
}

// Caller returns the state of a new connection.
func (l *Limit) Caller(from net.Addr) *Caller {
	addr, _ := netip.ParseAddrPort(from.String()) // all that have none count as one
	return &Caller{limit: l, addr: addr.Addr().Unmap()}
}

// Check returns nil, [ErrWrong] or [ErrTooMany]. It never waits. A connection
// that has given the right password is not refused until it gives a wrong one.
func (c *Caller) Check(password *secure.Password, attempt []byte) error {
	if len(attempt) == 0 { // no guess: a browser first asks without a password
		return ErrWrong
	}
	right := password.Matches(attempt) // outside the lock, as it may read a file
	l := c.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.allowanceOf(c.addr)
	if !c.proven && a.guesses.Tokens() < 1 {
		return ErrTooMany
	}
	if c.proven = right; !right {
		a.charge(attempt)
		return ErrWrong
	}
	l.remember(c.addr)
	return nil
}

func (l *Limit) allowanceOf(addr netip.Addr) *allowance {
	if l.known == nil {
		l.known, l.unknown, l.overflow = map[netip.Addr]*allowance{}, map[netip.Addr]*allowance{}, newAllowance()
	}
	if a := l.known[addr]; a != nil {
		return a
	}
	if addr.Is6() {
		addr = netip.PrefixFrom(addr, ipv6Subnet).Masked().Addr()
	}
	// Forgetting an allowance that is not whole would hand out guesses.
	if len(l.unknown) == maxUnknown && time.Since(l.swept) >= Interval {
		l.swept = time.Now()
		maps.DeleteFunc(l.unknown, func(_ netip.Addr, a *allowance) bool { return a.guesses.Tokens() >= burst })
	}
	if l.unknown[addr] == nil {
		if len(l.unknown) == maxUnknown {
			return l.overflow
		}
		l.unknown[addr] = newAllowance()
	}
	return l.unknown[addr]
}

// remember gives an address an allowance that no other can spend, if need be in place of any other's.
func (l *Limit) remember(addr netip.Addr) {
	if l.known[addr] != nil {
		return
	}
	for other := range l.known {
		if len(l.known) < maxKnown {
			break
		}
		delete(l.known, other)
	}
	l.known[addr] = newAllowance()
}

type allowance struct {
	guesses *rate.Limiter
	latest  [][sha256.Size]byte // hashes of wrong passwords, oldest first
}

func newAllowance() *allowance {
	return &allowance{guesses: rate.NewLimiter(rate.Every(Interval), burst)}
}

// charge takes a guess for a wrong password, unless it is a repeat. That teaches
// nothing, and a program with an outdated password must not shut out its neighbours.
func (a *allowance) charge(attempt []byte) {
	if hash := sha256.Sum256(attempt); !slices.Contains(a.latest, hash) {
		a.latest = append(a.latest[max(0, len(a.latest)+1-maxRepeats):], hash)
		a.guesses.Allow()
	}
}
