package client_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/query"
)

func TestHooksSeeEachRequestOnce(t *testing.T) {
	onCluster(t, func(r *rig) {
		var events []string
		log := func(format string, args ...any) { events = append(events, fmt.Sprintf(format, args...)) }
		outer := func(_ context.Context, q client.RequestInfo) (string, func(client.Outcome)) {
			log("%v", q)
			return "", func(o client.Outcome) { log("%v at %q", o.Err, o.Addr) }
		}
		inner := func(context.Context, client.RequestInfo) (string, func(client.Outcome)) {
			return "", func(client.Outcome) { log("inner") }
		}
		silent := func(context.Context, client.RequestInfo) (string, func(client.Outcome)) { return "", nil }
		c := must(client.Dial(r.ctx, []string{seed}, client.WithNetwork(r.host),
			client.WithHook(outer), client.WithHook(inner), client.WithHook(silent), client.WithHook(nil)))
		defer c.Close()
		saw := func(request, outcome string) {
			r.Helper()
			if want := []string{request, "inner", outcome}; !slices.Equal(events, want) {
				r.Errorf("the hooks saw %q, want %q", events, want)
			}
			events = nil
		}

		owner := c.Owner("k").Addr
		r.is(c.Put(r.ctx, "k", []byte("v")), nil)
		saw("{put default 1 k }", fmt.Sprintf("<nil> at %q", owner))
		r.is(c.Put(r.ctx, "k", nil, client.IfAbsent()), client.ErrConflict)
		saw("{put default 1 k }", fmt.Sprintf("condition failed at %q", owner))
		must(c.GetMany(r.ctx, []string{"k", "missing", "absent"}))
		saw("{get default 3  }", `<nil> at ""`)
		_, err := c.Table("none").Call(r.ctx, "k", "add", nil)
		saw("{call none 1 k add}", fmt.Sprintf(`%v at ""`, err))

		for _, err := range c.Scan(r.ctx) {
			r.is(err, nil)
		}
		saw("{scan default 0  }", `<nil> at ""`)
		for _, err := range query.From(c, "default").Compute().Groups(r.ctx) {
			r.is(err, nil)
		}
		saw("{query default 0  }", `<nil> at ""`)
		cancelled, cancel := context.WithCancel(r.ctx)
		cancel()
		for _, err := range c.Scan(cancelled) {
			r.is(err, client.ErrUnavailable)
			saw("{scan default 0  }", fmt.Sprintf(`%v at ""`, err))
		}

		for _, n := range r.nodes { // the next request takes several attempts
			if n.Addr() == owner {
				r.is(n.Close(), nil)
			}
		}
		must(c.Get(r.ctx, "k"))
		saw("{get default 1 k }", fmt.Sprintf("<nil> at %q", c.Owner("k").Addr))
	})
}

func ExampleWithHook() {
	failures := func(_ context.Context, r client.RequestInfo) (string, func(client.Outcome)) {
		return "", func(o client.Outcome) { fmt.Println(r.Op, r.Key, "failed:", o.Err != nil) }
	}
	c, _ := client.New([]string{"127.0.0.1:0"}, client.WithHook(failures))
	defer c.Close()

	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = c.Get(cancelled, "cart:42")
	// Output: get cart:42 failed: true
}
