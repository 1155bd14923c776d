package simnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
)

const (
	ipA, ipB = "10.0.0.1", "10.0.0.2"
	addrB    = ipB + ":7101"
)

// pair is two hosts with a stream from a to b's listener.
type pair struct {
	*testing.T
	net      *simnet.Network
	a, b     *simnet.Host
	listener net.Listener
	atA, atB net.Conn
}

func withPair(t *testing.T, test func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		n := simnet.New(1)
		p := &pair{T: t, net: n, a: n.Host(ipA), b: n.Host(ipB)}
		p.listener = must(p.b.Listen(addrB))
		p.atA = must(p.a.Dial(t.Context(), addrB))
		p.atB = must(p.listener.Accept())
		test(p)
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// wantRead reads for up to a second. A nil wantErr stands for EOF.
func (p *pair) wantRead(c net.Conn, want string, wantErr error) {
	p.Helper()
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	if got, err := io.ReadAll(c); string(got) != want || !errors.Is(err, wantErr) {
		p.Fatalf("read %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

func (p *pair) wantDial(from *simnet.Host, addr string, want error) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), time.Second)
	defer cancel()
	if _, err := from.Dial(ctx, addr); !errors.Is(err, want) {
		p.Fatalf("dial %s: %v, want %v", addr, err, want)
	}
}

func TestStreamKeepsOrderThroughFaults(t *testing.T) {
	withPair(t, func(p *pair) {
		source := rand.NewChaCha8([32]byte{})
		sent := make([]byte, 3<<20)
		must(source.Read(sent))
		go func() {
			r := rand.New(source)
			for chunk := range slices.Chunk(sent, 30_011) {
				p.net.SetDelay(ipA, ipB, time.Duration(r.IntN(5))*time.Millisecond)
				if r.IntN(10) == 0 {
					p.net.Cut(ipA, ipB)
					time.AfterFunc(time.Second, p.net.HealAll)
				}
				must(p.atA.Write(chunk))
				time.Sleep(time.Duration(r.IntN(200)) * time.Microsecond)
			}
			p.atA.Close()
		}()
		if got := must(io.ReadAll(p.atB)); !bytes.Equal(got, sent) {
			p.Fatalf("the %d bytes read differ from the %d sent", len(got), len(sent))
		}
		if a, b := p.a.Traffic(), p.b.Traffic(); a.Sent != 3<<20 || b.Received != 3<<20 {
			p.Errorf("counters: %+v and %+v", a, b)
		}
	})
}

func TestBytesTakeTime(t *testing.T) {
	withPair(t, func(p *pair) {
		for _, delay := range []time.Duration{0, time.Second} {
			p.net.SetDelay(ipA, ipB, delay)
			start := time.Now()
			must(p.atA.Write([]byte{1}))
			must(p.atB.Read(make([]byte, 1)))
			if d := time.Since(start) - delay; d < 150*time.Microsecond || d > 250*time.Microsecond {
				p.Errorf("latency is %v beyond a delay of %v", d, delay)
			}
		}
	})
}

func TestWriterWaitsForRoom(t *testing.T) {
	withPair(t, func(p *pair) {
		_ = p.atA.SetWriteDeadline(time.Now().Add(time.Second))
		n, err := p.atA.Write(make([]byte, 1<<20))
		if n != 256<<10 || !os.IsTimeout(err) {
			p.Fatalf("wrote %d, %v", n, err)
		}
		_ = p.atA.SetWriteDeadline(time.Time{})
		time.AfterFunc(time.Second, func() { p.atB.Close() })
		if _, err := p.atA.Write([]byte{1}); !errors.Is(err, syscall.ECONNRESET) {
			p.Fatalf("write to a closed peer: %v", err)
		}
	})
}

func TestCutHoldsBytesInOneDirection(t *testing.T) {
	withPair(t, func(p *pair) {
		must(p.atA.Write([]byte("early")))
		time.Sleep(time.Millisecond)
		p.net.Cut(ipA, ipB)
		must(p.atA.Write([]byte("late")))
		must(p.atB.Write([]byte("back")))
		p.wantRead(p.atA, "back", os.ErrDeadlineExceeded)
		p.atA.Close()
		p.wantRead(p.atB, "early", os.ErrDeadlineExceeded)
		p.wantDial(p.a, addrB, context.DeadlineExceeded)
		time.AfterFunc(time.Second/2, func() { p.net.Heal(ipA, ipB) })
		p.wantDial(p.a, addrB, nil)
		p.wantRead(p.atB, "late", nil)
	})
}

func TestResetLosesBytesInFlight(t *testing.T) {
	withPair(t, func(p *pair) {
		must(p.atA.Write([]byte("lost")))
		p.net.Reset(ipB, ipA)
		p.wantRead(p.atB, "", syscall.ECONNRESET)
		p.wantRead(p.atA, "", syscall.ECONNRESET)
	})
}

func TestFrozenHostBuffersAndSaysNothing(t *testing.T) {
	withPair(t, func(p *pair) {
		p.b.Freeze()
		second := must(p.a.Dial(p.Context(), addrB))
		must(second.Write([]byte("hello")))
		second.Close()
		must(p.atA.Write([]byte("unread")))
		p.wantRead(p.atB, "", os.ErrDeadlineExceeded)
		p.wantDial(p.b, ipA+":1", context.DeadlineExceeded)
		p.atB.Close()
		p.wantRead(p.atA, "", os.ErrDeadlineExceeded)

		start := time.Now()
		time.AfterFunc(time.Minute, p.b.Thaw)
		p.wantRead(must(p.listener.Accept()), "hello", nil)
		if d := time.Since(start); d != time.Minute {
			p.Errorf("accepted after %v", d)
		}
		p.wantRead(p.atA, "", nil)
	})
}

func TestKillResetsAndRefuses(t *testing.T) {
	withPair(t, func(p *pair) {
		must(p.atB.Write([]byte("last")))
		time.AfterFunc(time.Microsecond, p.b.Kill)
		p.wantRead(p.atB, "", net.ErrClosed)
		p.wantRead(p.atA, "last", syscall.ECONNRESET)
		p.wantDial(p.a, addrB, transport.ErrRefused)

		must(p.net.Host(ipB).Listen(addrB))
		p.listener.Close() // the old life cannot touch the new
		p.b.PowerOff()
		p.wantDial(p.a, addrB, nil)
		p.wantDial(p.b, addrB, net.ErrClosed)
		if _, err := p.b.Listen(":1"); !errors.Is(err, net.ErrClosed) {
			p.Errorf("a dead host listens: %v", err)
		}
	})
}

func TestPowerOffIsSilentUntilRestart(t *testing.T) {
	withPair(t, func(p *pair) {
		must(p.atB.Write([]byte("lost")))
		p.b.PowerOff()
		p.wantRead(p.atA, "", os.ErrDeadlineExceeded)
		must(p.atA.Write([]byte("anyone?")))
		p.wantDial(p.a, addrB, context.DeadlineExceeded)
		p.net.Host(ipB)
		p.wantRead(p.atA, "", syscall.ECONNRESET)
	})
}

func TestAddresses(t *testing.T) {
	withPair(t, func(p *pair) {
		p.net.SetName("seeds", ipA, ipB)
		if got := must(p.a.Resolve(p.Context(), "seeds:7101")); !slices.Equal(got, []string{ipA + ":7101", addrB}) {
			p.Errorf("resolved %v", got)
		}
		if got := must(p.a.Dial(p.Context(), "seeds:7101")).RemoteAddr().(*net.TCPAddr); got.String() != addrB {
			p.Errorf("dialed %v", got)
		}
		for _, addr := range []string{addrB, ipA + ":1", "unknown:1", ipB, ipB + ":65536"} {
			if _, err := p.b.Listen(addr); err == nil {
				p.Errorf("listening on %s worked", addr)
			}
		}
		p.wantDial(p.a, must(p.b.Listen(ipB+":0")).Addr().String(), nil)
	})
}

func TestDatagrams(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    func(*pair)
		min, max int
	}{
		"overflow":    {func(*pair) {}, 256, 256},
		"cut":         {func(p *pair) { p.net.Partition([]string{ipB}, []string{ipA}) }, 0, 0},
		"reverse cut": {func(p *pair) { p.net.Cut(ipB, ipA) }, 256, 256},
		"loss":        {func(p *pair) { p.net.SetLoss(0.75) }, 70, 130},
		"frozen":      {func(p *pair) { p.b.Freeze() }, 0, 0},
	} {
		withPair(t, func(p *pair) {
			from, to := must(p.a.ListenPacket(ipA+":0")), must(p.b.ListenPacket(addrB))
			tc.fault(p)
			for range 400 {
				must(from.WriteTo([]byte("ping"), to.LocalAddr()))
			}
			_ = to.SetDeadline(time.Now().Add(time.Second))
			got, buf := 0, make([]byte, 16)
			for n, addr, err := to.ReadFrom(buf); err == nil; n, addr, err = to.ReadFrom(buf) {
				if string(buf[:n]) == "ping" && addr.String() == from.LocalAddr().String() {
					got++
				}
			}
			if got < tc.min || got > tc.max {
				p.Errorf("%s: %d arrived, want %d to %d", name, got, tc.min, tc.max)
			}
		})
	}
}
