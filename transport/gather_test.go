package transport_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
)

func TestCallsWaitToLeaveTogetherButNotQuickOnesForSlowOnes(t *testing.T) {
	for name, tc := range map[string]struct {
		unanswered bool   // whether that call is slow
		next       []bool // whether each of these is
		held       bool
	}{
		"quick after quick":          {false, []bool{false}, true},
		"slow after quick":           {false, []bool{true}, true},
		"slow after slow":            {true, []bool{true}, true},
		"quick after slow":           {true, []bool{false}, false},
		"quick joins a waiting slow": {true, []bool{true, false}, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, _, caller *simnet.Host, l *transport.Link, _ *logs) {
				conn, _ := l.Conn(t.Context())
				send := func(slow bool) int64 {
					if _, err := conn.Send(t.Context(), transport.Call{Kind: ignored, Body: text("x"), Receiver: make(texts, 1), Slow: slow}); err != nil {
						t.Fatal(err)
					}
					synctest.Wait()
					return caller.Traffic().Sent
				}
				first, last := send(tc.unanswered), int64(0)
				for _, slow := range tc.next {
					last = send(slow)
				}
				if held := last == first; held != tc.held {
					t.Errorf("held is %v, want %v", held, tc.held)
				}
				if time.Sleep(2 * time.Millisecond); caller.Traffic().Sent == first {
					t.Error("they are still held after 2 ms")
				}
			})
		})
	}
}
