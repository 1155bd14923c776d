package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
	"github.com/onehop-go/onehop/vnode"
)

var options = chaos.Options{Seed: 2, Configure: func(cfg *vnode.Config) { cfg.Handlers = handlers }}

func ask(t *testing.T, front http.Handler, user int) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	front.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprint("/take/", user), nil))
	return w
}

// A permit was taken at some moment between the request and its answer.
type permit struct{ asked, answered time.Time }

// excess describes a stretch of time with more permits than the limit allows, if there is one.
func excess(permits []permit) string {
	for _, first := range permits {
		for _, last := range permits {
			n, length := 0, last.answered.Sub(first.asked)
			for _, p := range permits {
				if !p.asked.Before(first.asked) && !p.answered.After(last.answered) {
					n++
				}
			}
			if length >= 0 && n > burst+int(length/interval) {
				return fmt.Sprintf("%d permits in %v", n, length)
			}
		}
	}
	return ""
}

func TestNoUserExceedsTheLimitThroughAStorm(t *testing.T) {
	chaostest.Simulate(t, options, func(t *testing.T, c *chaos.Cluster) {
		const users, length = 4, 20 * time.Second
		var mu sync.Mutex
		var permits [users][]permit
		var calm atomic.Bool
		var all sync.WaitGroup
		defer calm.Store(true)
		for _, name := range []string{"east", "west"} {
			front := routes(c.ClientAt(name))
			for user := range users {
				all.Go(func() {
					for ; !calm.Load(); time.Sleep(interval / 10) {
						if asked := time.Now(); ask(t, front, user).Code == http.StatusNoContent {
							mu.Lock()
							permits[user] = append(permits[user], permit{asked, time.Now()})
							mu.Unlock()
						}
					}
				})
			}
		}
		c.Storm(length)
		c.Mend()
		calm.Store(true)
		all.Wait()
		for user, taken := range permits {
			if problem := excess(taken); problem != "" || len(taken) < int(length/interval)/2 {
				t.Errorf("user %d got %d permits in all; %s", user, len(taken), problem)
			}
		}
	})
}

func TestBucketEmptiesAndRefills(t *testing.T) {
	alone := options
	alone.Nodes = 1
	chaostest.Simulate(t, alone, func(t *testing.T, c *chaos.Cluster) {
		front := routes(c.Client())
		for _, want := range []int{burst, 2} {
			for range want {
				if w := ask(t, front, 1); w.Code != http.StatusNoContent {
					t.Fatalf("got %d %s, want a permit", w.Code, w.Body)
				}
			}
			if w := ask(t, front, 1); w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") != "1" {
				t.Fatalf("got %d %v, want to be told to wait a second", w.Code, w.Header())
			}
			time.Sleep(2 * interval)
		}
	})
}
