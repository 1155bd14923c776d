package replica_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/ring"
)

func TestBusyNodeMeasuresAtThePaceOfItsRequests(t *testing.T) {
	const smallRows, largeRows, largeSize, perSecond = 20_000, 1000, 8 << 10, 1000
	for name, busy := range map[string]bool{"busy": true, "idle": false} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, ring.Settings{Replicas: 1}, true, func(r *rig) {
				measured := func() (bytes int64) {
					for _, load := range r.a.set.Pulse().Ranges {
						bytes += load.Bytes
					}
					return bytes
				}
				pass := func(seconds int) {
					for range seconds {
						for i := 0; busy && i < perSecond; i++ {
							r.a.send(get("0"))
						}
						time.Sleep(time.Second)
					}
				}
				for i := range smallRows {
					r.a.send(r.put(fmt.Sprint(i), ""))
				}
				time.Sleep(5 * time.Second)
				pass(2)
				want := measured() + largeRows*largeSize
				for i := range largeRows { // every range is now out of date
					r.a.send(r.put(fmt.Sprint(i), strings.Repeat("x", largeSize)))
				}
				if pass(3); (measured() < want) != busy {
					r.Errorf("after 3 s it has measured %d of %d bytes", measured(), want)
				}
				if pass(8); measured() != want {
					r.Errorf("in the end it has measured %d of %d bytes", measured(), want)
				}
			})
		})
	}
}
