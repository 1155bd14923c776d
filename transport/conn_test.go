package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
)

const (
	echo    = transport.Method[string, string](transport.FirstKind)
	delayed = transport.Method[time.Duration, time.Duration](transport.FirstKind + 1)
	failing = transport.Method[string, string](transport.FirstKind + 2)
	ignored = transport.FirstKind + 3
	tasked  = transport.Method[time.Duration, []byte](transport.FirstKind + 4)
)

var (
	self      = transport.Identity{Cluster: 7, Node: 8}
	errCustom = &transport.Error{Code: 9, Text: "custom"}
)

type logs struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(p)
}

func (l *logs) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.String(), text)
}

func serve(t *testing.T, network transport.Network, listen string) (addr string, log *logs) {
	log = new(logs)
	s := &transport.Server{Identity: func() transport.Identity { return self }, Logger: slog.New(slog.NewTextHandler(log, nil))}
	echo.Handle(s, func(_ context.Context, text string) (string, error) { return text, nil })
	failing.Handle(s, func(_ context.Context, text string) (string, error) { return "", fmt.Errorf("%s: %w", text, errCustom) })
	delayed.Handle(s, func(ctx context.Context, d time.Duration) (time.Duration, error) {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
		return d, nil
	})
	s.Handle(ignored, func(*codec.Reader, transport.Responder) error { return nil })
	s.Handle(transport.Kind(tasked), func(body *codec.Reader, r transport.Responder) error {
		r.Do(nap{time.Duration(body.Int()), r})
		return body.End()
	})
	l, err := network.Listen(listen)
	if err != nil {
		t.Fatal(err)
	}
	var served sync.WaitGroup
	served.Go(func() { s.Serve(t.Context(), l) })
	t.Cleanup(served.Wait)
	return l.Addr().String(), log
}

func link(t *testing.T, network transport.Network, addr string, want transport.Identity) *transport.Link {
	pool := transport.NewPool(network)
	t.Cleanup(pool.Close)
	return pool.Link(addr, want)
}

// simulated runs f with a server on one simulated host and a link from another.
func simulated(t *testing.T, f func(t *testing.T, server, caller *simnet.Host, l *transport.Link, log *logs)) {
	synctest.Test(t, func(t *testing.T) {
		network := simnet.New(1)
		server, caller := network.Host("10.0.0.1"), network.Host("10.0.0.2")
		addr, log := serve(t, server, "10.0.0.1:1")
		f(t, server, caller, link(t, caller, addr, self), log)
	})
}

func TestManyCallersShareASocket(t *testing.T) {
	addr, _ := serve(t, transport.System{}, "127.0.0.1:0")
	l := link(t, transport.System{}, addr, self)
	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			for j := range 50 {
				text := strings.Repeat(fmt.Sprint(i, j), 1+(i*j)%7*5000)
				if got, err := echo.Call(t.Context(), l, text); err != nil || got != text {
					t.Errorf("caller %d got %.20q, %v", i, got, err)
					return
				}
			}
		})
	}
	callers.Wait()
	if _, err := failing.Call(t.Context(), l, "why"); !errors.Is(err, errCustom) || err.Error() != "why: custom" {
		t.Errorf("a handler's error arrived as %v", err)
	}
}

func TestCancelledCallsNeverGetAnothersReply(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		conn, _ := l.Conn(t.Context())
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				rng, answered := rand.New(rand.NewPCG(1, uint64(i))), 0
				for range 100 {
					d := time.Duration(rng.IntN(1e7))
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(rng.IntN(1e7)))
					got, err := delayed.Call(ctx, l, d)
					if cancel(); err == nil {
						answered++
					}
					if err == nil && got != d || err != nil && !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("asked for %v, got %v, %v", d, got, err)
					}
				}
				if answered == 0 || answered == 100 {
					t.Errorf("%d of 100 calls were answered; the test wants a mix", answered)
				}
			})
		}
		callers.Wait()
		if l.Ready() != conn {
			t.Error("the connection did not last")
		}
	})
}

func TestBadInputClosesOnlyItsConnection(t *testing.T) {
	const greeting = "ONEHOP\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
	for name, tc := range map[string]struct{ send, logged string }{
		"oversized":     {greeting + "\xff\xff\xff\xff\x10\x00\x00\x00\x00", "the limit is"},
		"unknown kind":  {greeting + "\x00\x00\x00\x00\xee\x00\x00\x00\x00", "no such request"},
		"bad msgpack":   {greeting + "\x00\x00\x00\x05\x10\x00\x00\x00\x00\xdb\xff\xff\xff\xff", "unexpected EOF"},
		"too many":      {greeting + strings.Repeat("\x00\x00\x00\x00\x13\x00\x00\x00\x00", 9000), "calls in flight"},
		"newer version": {strings.Replace(greeting, "\x02", "\x03", 1), "another version"},
		"HTTP":          {"GET / HTTP/1.1\r\nHost: example\r\n\r\n", "does not speak"},
		"silence":       {"O", "no greeting"},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, log *logs) {
				good, _ := l.Conn(t.Context())
				bad, err := caller.Dial(t.Context(), l.Addr)
				if err != nil {
					t.Fatal(err)
				}
				defer bad.Close()
				_, _ = io.WriteString(bad, tc.send)
				_, _ = io.Copy(io.Discard, bad) // returns only if the server hangs up
				if !log.has(tc.logged) {
					t.Errorf("the log lacks %q: %s", tc.logged, log)
				}
				if _, err := echo.Call(t.Context(), l, "x"); err != nil || l.Ready() != good {
					t.Errorf("the other connection suffered: %v", err)
				}
			})
		})
	}
}

func TestHandshakeChecksWhoAnswers(t *testing.T) {
	simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, _ *logs) {
		for want, wantErr := range map[transport.Identity]error{
			{}:                    nil,
			{Cluster: 7}:          nil,
			{Cluster: 1, Node: 8}: transport.ErrWrongCluster,
			{Cluster: 7, Node: 1}: transport.ErrWrongNode,
		} {
			if _, err := echo.Call(t.Context(), link(t, caller, l.Addr, want), ""); !errors.Is(err, wantErr) || err != nil && !errors.Is(err, transport.ErrNotSent) {
				t.Errorf("wanting %v: got %v", want, err)
			}
		}
	})
}

func TestSlowIsNotSilent(t *testing.T) {
	simulated(t, func(t *testing.T, server, _ *simnet.Host, l *transport.Link, _ *logs) {
		if _, err := delayed.Call(t.Context(), l, time.Minute); err != nil {
			t.Errorf("a slow handler: %v", err)
		}
		server.Freeze()
		start := time.Now()
		if _, err := echo.Call(t.Context(), l, ""); err == nil || errors.Is(err, transport.ErrNotSent) || time.Since(start) > 1200*time.Millisecond {
			t.Errorf("a frozen peer gave %v after %v", err, time.Since(start))
		}
		server.Thaw()
		synctest.Wait()
		if _, err := echo.Call(t.Context(), l, ""); err != nil {
			t.Errorf("after the thaw: %v", err)
		}
	})
}

type timeouts chan error

func (c timeouts) Receive(_ *codec.Reader, err error) { c <- err }

func TestSendersWaitForRoom(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		conn, _ := l.Conn(t.Context())
		outcomes, sent := make(timeouts, 10000), 0
		for ; sent < cap(outcomes); sent++ {
			if _, err := conn.Send(t.Context(), transport.Call{Kind: ignored, Body: errCustom, Receiver: outcomes, Patience: 5 * time.Second}); err != nil {
				if !errors.Is(err, transport.ErrNotSent) {
					t.Errorf("got %v", err)
				}
				break
			}
		}
		if sent == cap(outcomes) {
			t.Fatal("nothing held the sender back")
		}
		for range sent {
			if err := <-outcomes; !errors.Is(err, transport.ErrTimeout) {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestCallerThatStopsReadingHoldsUpNobodyElse(t *testing.T) {
	simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, _ *logs) {
		deaf, _ := caller.Dial(t.Context(), l.Addr)
		defer deaf.Close()
		_, _ = deaf.Write(append([]byte("ONEHOP\x00\x02"), make([]byte, 16)...))
		request := append([]byte("\x00\x01\x00\x05\x10\x00\x00\x00\x00\xdb\x00\x01\x00\x00"), make([]byte, 1<<16)...)
		_ = deaf.SetWriteDeadline(time.Now().Add(time.Second))
		taken := 0
		for ; taken < 2000; taken++ {
			if _, err := deaf.Write(request); err != nil {
				break
			}
		}
		if taken == 2000 {
			t.Error("the server queued replies without bound")
		}
		if _, err := echo.Call(t.Context(), l, "x"); err != nil {
			t.Error(err)
		}
	})
}

type text string

func (s text) Encode(w *codec.Writer) { w.String(string(s)) }

type texts chan string

func (c texts) Receive(body *codec.Reader, err error) {
	if err != nil {
		c <- err.Error()
		return
	}
	c <- string(body.Bytes())
}

func TestEqualRequestsShareOnlyWhatIsUnsent(t *testing.T) {
	simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, _ *logs) {
		conn, _ := l.Conn(t.Context())
		replies := make(texts, 300)
		share := func(s text) transport.Ticket {
			ticket, _ := conn.Send(t.Context(), transport.Call{Kind: transport.Kind(echo), Body: s, Receiver: replies, Shared: true})
			return ticket
		}
		sent := func() int64 { return caller.Traffic().Sent }
		before := sent()
		share("hot")
		one := sent() - before
		caller.Freeze() // holds the next write, so that the rest queue behind it
		share("hot")
		time.Sleep(10 * time.Millisecond)
		first := share("hot")
		for range 100 {
			share("hot")
			share("hop")
		}
		conn.Cancel(first) // the others ride on its frame
		caller.Thaw()
		got := map[string]int{}
		for range 202 {
			got[<-replies]++
		}
		if frames := (sent() - before) / one; got["hot"] != 102 || got["hop"] != 100 || frames != 4 {
			t.Errorf("%d frames brought %v", frames, got)
		}
	})
}

func TestSharedCallsGetTheirRepliesAmongLargeOnes(t *testing.T) {
	simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, _ *logs) {
		conn, _ := l.Conn(t.Context())
		var sent []string
		var replies []texts
		caller.Freeze() // so that they all queue
		for i := range 30 {
			s, reply := "hot", make(texts, 1)
			if i%3 == 2 {
				s = strings.Repeat(fmt.Sprint(i%10), 300<<10)
			}
			if _, err := conn.Send(t.Context(), transport.Call{Kind: transport.Kind(echo), Body: text(s), Receiver: reply, Shared: true, Batched: true}); err != nil {
				t.Fatal(err)
			}
			sent, replies = append(sent, s), append(replies, reply)
		}
		caller.Thaw()
		for i, reply := range replies {
			if got := <-reply; got != sent[i] {
				t.Errorf("call %d got %.20q, of %d bytes", i, got, len(got))
			}
		}
	})
}

// nap is a task that blocks for a time, or if that is negative ends its goroutine.
type nap struct {
	length time.Duration
	r      transport.Responder
}

func (n nap) Run() {
	defer n.r.Reply(text("done"))
	if time.Sleep(n.length); n.length < 0 {
		runtime.Goexit()
	}
}

func TestTasksThatBlockHoldUpNoOthers(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		for range 3 {
			var callers sync.WaitGroup
			for i := range 300 {
				callers.Go(func() {
					time.Sleep(time.Duration(i/100) * 700 * time.Millisecond)
					length, start := []time.Duration{time.Second, 0, 0, -1, 3 * time.Millisecond}[i%5], time.Now()
					if _, err := tasked.Call(t.Context(), l, length); err != nil || time.Since(start) > length+5*time.Millisecond {
						t.Errorf("a task of %v took %v: %v", length, time.Since(start), err)
					}
				})
			}
			callers.Wait()
			time.Sleep(2 * time.Second)
		}
	})
}
