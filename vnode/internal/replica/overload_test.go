package replica_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
)

func TestWritesUnderWayAreBoundedOverAllConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("it holds 256 MiB of writes")
	}
	simulateWith(t, ring.Settings{Replicas: 2}, true, func(r *rig) {
		r.cut(r.a, r.b)
		var last *attempt
		value := strings.Repeat("v", protocol.MaxValue)
		for i := range 16 {
			r.callers = transport.NewPool(r.net.Host(callersIP))
			defer r.callers.Close()
			if last != nil {
				last.waits()
			}
			last = r.a.send(r.put(fmt.Sprint(i), value))
		}
		last.is(protocol.Busy)
		r.appoint(nodes{r.a}) // which answers them all
		r.net.HealAll()
		r.a.do(r.put("k", value))
	})
}

func TestRepliesThatWaitForACommitAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it holds 64 MiB of replies")
	}
	simulateWith(t, ring.Settings{Replicas: 2}, true, func(r *rig) {
		r.a.lease()
		r.cut(r.a, r.b)
		value := strings.Repeat("v", protocol.MaxValue)
		r.a.send(r.put("k", value)).waits()
		var reads []*attempt
		for range 5 {
			reads = append(reads, r.a.send(get("k")))
		}
		reads[4].is(protocol.Busy)
		reads[3].waits()
		r.net.HealAll()
		reads[3].gives(value)
	})
}
