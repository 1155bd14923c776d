package transport_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
)

const loanTerm = 5 * time.Millisecond

// awaitEcho makes an awaited call, and reports whether Send returned with the reply.
func awaitEcho(ctx context.Context, t *testing.T, conn *transport.Conn, s string) (read bool) {
	reply := make(texts, 1)
	if _, err := conn.Send(ctx, transport.Call{Kind: transport.Kind(echo), Body: text(s), Receiver: reply, Awaited: true}); err != nil {
		t.Error(err)
		return false
	}
	read = len(reply) > 0
	if got := <-reply; got != s {
		t.Errorf("sent %q, got %q", s, got)
	}
	return read
}

// lent returns a connection whose reader has just lent its socket.
func lent(t *testing.T, l *transport.Link) *transport.Conn {
	conn, _ := l.Conn(t.Context())
	for range 2 {
		awaitEcho(t.Context(), t, conn, "again")
		synctest.Wait()
	}
	return conn
}

func TestLoneCallerReadsItsOwnRepliesUnlessItsDeadlineIsNear(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		conn := lent(t, l)
		if !awaitEcho(t.Context(), t, conn, "mine") {
			t.Error("Send returned without the reply")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := conn.Send(ctx, transport.Call{Kind: ignored, Body: text(""), Receiver: make(texts, 1), Awaited: true})
		if err != nil || time.Since(began) > 0 {
			t.Errorf("with its deadline near, Send returned %v after %v", err, time.Since(began))
		}
	})
}

func TestBorrowerLeavesALateReplyToTheReader(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		conn, done, began := lent(t, l), make(outcome, 1), time.Now()
		_, err := conn.Send(t.Context(), transport.Call{Kind: transport.Kind(delayed), Body: seconds(1), Receiver: done, Awaited: true})
		if waited := time.Since(began); err != nil || waited == 0 || waited > loanTerm {
			t.Errorf("Send returned %v after %v", err, waited)
		}
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestOtherCallsDoNotWaitOutALoan(t *testing.T) {
	simulated(t, func(t *testing.T, _, _ *simnet.Host, l *transport.Link, _ *logs) {
		conn, began := lent(t, l), time.Now()
		if _, err := echo.Call(t.Context(), l, "x"); err != nil || time.Since(began) >= loanTerm/2 {
			t.Errorf("with the socket on offer: %v after %v", err, time.Since(began))
		}
		lent(t, l)
		go conn.Send(t.Context(), transport.Call{Kind: ignored, Body: text(""), Receiver: make(texts, 1), Awaited: true}) //nolint:errcheck // it is only in the way
		synctest.Wait()
		began = time.Now()
		for range 2 { // the borrower reads the first, and gives way
			if _, err := echo.Call(t.Context(), l, "x"); err != nil || time.Since(began) >= loanTerm {
				t.Errorf("with the socket borrowed: %v after %v", err, time.Since(began))
			}
		}
	})
}

func TestBreakIsNoticedDuringALoan(t *testing.T) {
	for _, borrowed := range []bool{false, true} {
		watched(t, func(t *testing.T, server *simnet.Host, l *transport.Link, broken *atomic.Int64) {
			conn, done := lent(t, l), make(outcome, 1)
			if borrowed {
				go conn.Send(t.Context(), transport.Call{Kind: ignored, Body: text(""), Receiver: done, Awaited: true}) //nolint:errcheck // done gets the outcome
				synctest.Wait()
			}
			server.Kill()
			if time.Sleep(loanTerm + time.Millisecond); broken.Load() != 1 {
				t.Errorf("borrowed %v: a crash was reported %d times", borrowed, broken.Load())
			}
			if borrowed && <-done == nil {
				t.Error("the borrower's call did not fail")
			}
		})
	}
}

func TestFewCallersPassARealSocketAround(t *testing.T) {
	addr, _ := serve(t, transport.System{}, "127.0.0.1:0")
	conn, err := link(t, transport.System{}, addr, self).Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for caller := range uint64(3) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(caller, 0))
			for i := range 2000 {
				if awaitEcho(t.Context(), t, conn, fmt.Sprint(caller, "/", i)); random.IntN(50) == 0 {
					time.Sleep(time.Duration(random.Int64N(int64(2 * loanTerm))))
				}
			}
		})
	}
	callers.Wait()
}
