package client_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport"
)

func TestViaAnyNodeNeedsOnlyOneAddress(t *testing.T) {
	onCluster(t, func(r *rig) {
		r.net.Partition([]string{"10.0.1.2"}, []string{"10.0.0.2", "10.0.0.3", "10.0.0.4"})
		c := must(client.Dial(r.ctx, []string{seed}, client.ViaAnyNode(), client.WithNetwork(r.net.Host("10.0.1.2"))))
		defer c.Close()
		for i := range 200 {
			if i == 50 {
				r.start()
			}
			if i == 150 {
				r.is(r.nodes[1].Close(), nil)
			}
			if n, err := c.Incr(r.ctx, fmt.Sprint(i%20), 1); err != nil || n != int64(i/20+1) {
				r.Fatalf("increment %d gave %d, %v", i, n, err)
			}
		}
		rows := 0
		for item, err := range c.Scan(r.ctx) {
			if rows++; err != nil || string(item.Value) != "10" {
				r.Fatalf("got %+v, %v", item, err)
			}
		}
		if rows != 20 || c.Stats().Moved != 0 {
			r.Errorf("%d rows, %+v", rows, c.Stats())
		}
	})
}

// balancer sends each new connection to the next node.
type balancer struct {
	transport.Network
	dials *atomic.Int32
}

func (b balancer) Dial(ctx context.Context, _ string) (net.Conn, error) {
	return b.Network.Dial(ctx, fmt.Sprintf("10.0.0.%d:7101", 1+b.dials.Add(1)%3))
}

func TestViaAnyNodeLeavesANodeThatIsCutOff(t *testing.T) {
	onCluster(t, func(r *rig) {
		lb := balancer{r.net.Host("10.0.1.2"), new(atomic.Int32)}
		c := must(client.Dial(r.ctx, []string{"10.0.2.1:7101"}, client.ViaAnyNode(), client.WithNetwork(lb)))
		defer c.Close()
		must(c.Incr(r.ctx, "n", 0))
		at := lb.dials.Load()
		ip := func(dial int32) string { return fmt.Sprint("10.0.0.", 1+dial%3) }
		r.net.Partition([]string{ip(at)}, []string{ip(at + 1), ip(at + 2)})
		var callers sync.WaitGroup
		for i := range 50 { // they overlap, so the connection is never idle
			callers.Go(func() {
				time.Sleep(time.Duration(i) * 7 * time.Millisecond)
				_, err := c.Incr(r.ctx, "n", 1)
				r.is(err, nil)
			})
		}
		callers.Wait()
		r.has("n", "50")
	})
}
