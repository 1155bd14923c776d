package compat

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

func TestGoRedisOnItsDefaults(t *testing.T) {
	ctx, c := t.Context(), redis.NewClient(&redis.Options{Addr: startProxy(t)})
	defer c.Close()
	if err := c.Get(ctx, "a").Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("a missing key gave %v", err)
	}
	must(c.Set(ctx, "a", "1", time.Hour).Result())
	if must(c.SetNX(ctx, "a", "2", time.Hour).Result()) || must(c.TTL(ctx, "a").Result()) < 59*time.Minute {
		t.Error("SetNX replaced a row, or its TTL is gone")
	}
	const rows = 5000
	must(c.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i := range 2 * rows {
			p.Incr(ctx, fmt.Sprint("k", i/2))
		}
		return nil
	}))
	if got := fmt.Sprint(must(c.MGet(ctx, "a", "b", "k7").Result())); got != "[1 <nil> 2]" {
		t.Errorf("MGet gave %s", got)
	}
	keys, cursor := 0, uint64(0)
	for more := true; more; more = cursor != 0 {
		page, next, err := c.Scan(ctx, cursor, "k*", 0).Result()
		keys, cursor = keys+len(must(page, err)), next
	}
	if keys != rows {
		t.Errorf("scanned %d keys", keys)
	}
	if info := must(c.Command(ctx).Result())["get"]; !info.ReadOnly || info.FirstKeyPos != 1 {
		t.Errorf("GET is described as %+v", info)
	}
}

func TestRueidisOnItsDefaults(t *testing.T) {
	ctx, c := t.Context(), must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{startProxy(t)}}))
	defer c.Close()
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			for range 20 {
				must(c.Do(ctx, c.B().Incr().Key("n").Build()).AsInt64())
			}
		})
	}
	callers.Wait()
	if got := must(c.Do(ctx, c.B().Get().Key("n").Build()).ToString()); got != "1000" {
		t.Errorf("the count is %s", got)
	}
	if err := c.Do(ctx, c.B().Get().Key("none").Build()).Error(); !rueidis.IsRedisNil(err) {
		t.Errorf("a missing key gave %v", err)
	}
	for range 2 {
		if reply := c.DoCache(ctx, c.B().Get().Key("n").Cache(), time.Hour); reply.Error() == nil || reply.IsCacheHit() {
			t.Errorf("a read that nothing would invalidate gave %v", reply.String())
		}
	}
	must(0, c.Do(ctx, c.B().Ping().Build()).Error())
}

func TestValkeyTools(t *testing.T) {
	host, port, _ := net.SplitHostPort(startProxy(t))
	for _, run := range []struct{ line, input, want string }{
		{"valkey-cli set a 1", "", "OK"},
		{"valkey-cli -3 incr a", "", "2"},
		{"valkey-cli", "get a\nlpush l x\nttl a\n", "-1"},
		{"valkey-cli --scan", "", "a"},
		{"valkey-cli --pipe", "SET b 1\r\nINCR b\r\n", "errors: 0, replies: 2"},
		{"valkey-benchmark -q -n 500 -t ping,set,get,incr,mset", "", "MSET"},
		{"valkey-benchmark -q -n 2000 -P 16 -r 1000 -t set,get", "", "GET"},
	} {
		words := strings.Fields(run.line)
		cmd := program(t.Context(), t, words[0], append([]string{"-h", host, "-p", port}, words[1:]...)...)
		cmd.Stdin = strings.NewReader(run.input)
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), run.want) || strings.Contains(string(out), "WARN") {
			t.Errorf("%s: %v: %q", run.line, err, out)
		}
	}
}

func TestRueidisReadsAfreshOrNotAtAll(t *testing.T) {
	ctx, addrs := t.Context(), []string{startProxy(t)}
	if _, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs, ClientTrackingOptions: []string{"BCAST"}}); !errors.Is(err, rueidis.ErrNoCache) {
		t.Errorf("asking to cache every read gave %v", err)
	}
	for _, disabled := range []bool{false, true} {
		c := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs, DisableCache: disabled}))
		t.Cleanup(c.Close)
		for i := range 20 { // enough to come back to each of its connections
			value := fmt.Sprint(i)
			must(0, c.Do(ctx, c.B().Set().Key("k").Value(value).Build()).Error())
			reply := c.DoMultiCache(ctx, rueidis.CT(c.B().Get().Key("k").Cache(), time.Hour))[0]
			if got, err := reply.ToString(); reply.IsCacheHit() || disabled && got != value || !disabled && err == nil {
				t.Fatalf("DisableCache %v: read %q, %v after a write of %q", disabled, got, err, value)
			}
		}
	}
}
