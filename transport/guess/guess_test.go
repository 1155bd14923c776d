package guess

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/transport/secure"
)

const right = "sesame"

type port struct {
	*testing.T
	Limit
	password *secure.Password
}

func withPort(t *testing.T, f func(*port)) {
	synctest.Test(t, func(t *testing.T) {
		password, err := secure.NewPassword(right)
		if err != nil {
			t.Fatal(err)
		}
		f(&port{T: t, password: password})
	})
}

func (p *port) from(ip string) *Caller { return p.Caller(&net.TCPAddr{IP: net.ParseIP(ip), Port: 1}) }

func (p *port) want(want error, c *Caller, attempt string) {
	p.Helper()
	if err := c.Check(p.password, []byte(attempt)); !errors.Is(err, want) {
		p.Fatalf("%q from %v: got %v, want %v", attempt, c.addr, err, want)
	}
}

// exhaust guesses, each time on a new connection, until it is refused. It returns how many were answered.
func (p *port) exhaust(ip string) (answered int) {
	for answered <= burst && errors.Is(p.from(ip).Check(p.password, []byte(rand.Text())), ErrWrong) {
		answered++
	}
	return answered
}

func address(i int) string { return fmt.Sprintf("10.1.%d.%d", i/256, i%256) }

func TestConnectionsOfAnAddressShareItsGuesses(t *testing.T) {
	withPort(t, func(p *port) {
		for _, want := range []int64{burst, 1, 1} {
			var answered atomic.Int64
			var guessers sync.WaitGroup
			for range 100 {
				guessers.Go(func() { answered.Add(int64(p.exhaust("10.0.0.1"))) })
			}
			if guessers.Wait(); answered.Load() != want {
				t.Errorf("%d guesses were answered, want %d", answered.Load(), want)
			}
			p.want(ErrTooMany, p.from("10.0.0.1"), right)
			p.want(nil, p.from("10.0.0.2"), right)
			time.Sleep(Interval)
		}
	})
}

func TestRightPasswordNeitherSpendsNorEarnsGuesses(t *testing.T) {
	withPort(t, func(p *port) {
		for range burst {
			for range 100 {
				p.want(nil, p.from("10.0.0.1"), right)
			}
			p.want(ErrWrong, p.from("10.0.0.1"), rand.Text())
		}
		p.want(ErrTooMany, p.from("10.0.0.1"), right)
	})
}

func TestOutdatedPasswordsShutNobodyOut(t *testing.T) {
	withPort(t, func(p *port) {
		for i := range 100 {
			p.want(ErrWrong, p.from("10.0.0.1"), fmt.Sprint("old", i%maxRepeats))
			p.want(ErrWrong, p.from("10.0.0.1"), "")
		}
		if left := p.exhaust("10.0.0.1"); left != burst-maxRepeats {
			t.Errorf("%d guesses were left", left)
		}
	})
}

// Otherwise a guesser could search without bound for what a neighbour has mistyped.
func TestRepeatIsRefusedLikeAnyOtherGuess(t *testing.T) {
	withPort(t, func(p *port) {
		for i := range burst {
			p.want(ErrWrong, p.from("10.0.0.1"), fmt.Sprint(i))
		}
		p.want(ErrTooMany, p.from("10.0.0.1"), fmt.Sprint(burst-1))
	})
}

func TestConnectionIsTrustedUntilItIsWrong(t *testing.T) {
	withPort(t, func(p *port) {
		c := p.from("10.0.0.1")
		p.want(nil, c, right)
		p.exhaust("10.0.0.1")
		p.want(nil, c, right)
		p.want(ErrWrong, c, "a guess through the same sidecar")
		p.want(ErrTooMany, c, right)
	})
}

func TestIPv6SubnetGuessesAsOne(t *testing.T) {
	withPort(t, func(p *port) {
		p.want(nil, p.from("fd00::1"), right)
		p.exhaust("fd00::2")
		p.want(ErrTooMany, p.from("fd00::3"), right)
		p.want(nil, p.from("fd00::1"), right)
		p.want(nil, p.from("fd00:0:0:1::1"), right)
	})
}

func TestManyAddressesGetBoundedGuessesAndSpareKnownCallers(t *testing.T) {
	withPort(t, func(p *port) {
		p.want(nil, p.from("10.0.0.1"), right)
		for _, each := range []int{burst, 1} {
			answered := 0
			for i := range 3 * maxUnknown {
				answered += p.exhaust(address(i))
			}
			if answered > each*(maxUnknown+1)+burst || len(p.unknown) > maxUnknown {
				t.Errorf("%d guesses were answered, and %d addresses are remembered", answered, len(p.unknown))
			}
			p.want(nil, p.from("10.0.0.1"), right)
			p.want(ErrTooMany, p.from("10.0.0.2"), right)
			time.Sleep(Interval)
		}

		time.Sleep(burst * Interval) // the guessers are forgotten, so addresses count apart again
		p.exhaust("10.0.0.3")
		p.want(nil, p.from("10.0.0.2"), right)
	})
}

func TestKnownAddressesAreBounded(t *testing.T) {
	withPort(t, func(p *port) {
		for i := range 2 * maxKnown {
			p.want(nil, p.from(address(i)), right)
		}
		if len(p.known) != maxKnown {
			t.Errorf("%d addresses are remembered", len(p.known))
		}
	})
}
