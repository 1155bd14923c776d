package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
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

var options = chaos.Options{Seed: 1, Configure: func(cfg *vnode.Config) { cfg.Handlers = handlers }}

// ask waits out any outage, so that every outcome is known.
func ask(t *testing.T, front http.Handler, method, path string, want int) (c cart) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	w := httptest.NewRecorder()
	front.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, nil))
	if w.Code != want || want == http.StatusOK && json.Unmarshal(w.Body.Bytes(), &c) != nil {
		t.Errorf("%s %s: %d %s", method, path, w.Code, w.Body)
	}
	return c
}

func TestEveryItemIsOrderedOnceThroughAStorm(t *testing.T) {
	chaostest.Simulate(t, options, func(t *testing.T, c *chaos.Cluster) {
		const shoppers, carts = 8, 4
		front := routes(c.Client())
		var mu sync.Mutex
		added, ordered := cart{}, cart{}
		tally := func(sum, more cart) {
			mu.Lock()
			defer mu.Unlock()
			for item, count := range more {
				sum[item] += count
			}
		}
		checkOut := func(user int) {
			tally(ordered, ask(t, front, http.MethodPost, fmt.Sprintf("/carts/%d/checkout", user), http.StatusOK))
		}

		var calm atomic.Bool
		var all sync.WaitGroup
		defer calm.Store(true)
		for shopper := range shoppers {
			all.Go(func() {
				random := rand.New(rand.NewPCG(options.Seed, uint64(shopper)))
				for step := 0; !calm.Load(); step++ {
					if user := random.IntN(carts); step%5 == 4 {
						checkOut(user)
					} else {
						item := fmt.Sprint(shopper, "-", step)
						ask(t, front, http.MethodPost, fmt.Sprintf("/carts/%d/items/%s?count=2", user, item), http.StatusOK)
						tally(added, cart{item: 2})
					}
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				}
			})
		}
		c.Storm(20 * time.Second)
		c.Mend()
		calm.Store(true)
		all.Wait()
		for user := range carts {
			checkOut(user)
		}
		if len(added) < 100 || !maps.Equal(added, ordered) {
			t.Errorf("added %v\nordered %v", added, ordered)
		}
		c.Settle()
		c.CheckReplicas()
	})
}

func TestCountsStayWithinBounds(t *testing.T) {
	alone := options
	alone.Nodes = 1
	chaostest.Simulate(t, alone, func(t *testing.T, c *chaos.Cluster) {
		front := routes(c.Client())
		for _, step := range []struct {
			count       string
			status, tea int
		}{
			{"", http.StatusOK, 1},
			{"998", http.StatusOK, 999},
			{"1", http.StatusBadRequest, 999},
			{"9223372036854775807", http.StatusBadRequest, 999},
			{"lots", http.StatusBadRequest, 999},
			{"-9", http.StatusOK, 990},
			{"-1000", http.StatusOK, 0},
		} {
			ask(t, front, http.MethodPost, "/carts/ada/items/tea?count="+step.count, step.status)
			if got := ask(t, front, http.MethodGet, "/carts/ada", http.StatusOK); got["tea"] != step.tea {
				t.Errorf("after a count of %q the cart is %v, want %d tea", step.count, got, step.tea)
			}
		}
	})
}
