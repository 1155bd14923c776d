package client_test

import (
	"fmt"
	"testing"

	"github.com/onehop-go/onehop/client"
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
