package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/vnode"
)

// Each user has a bucket of permits, which gains one at every interval.
const (
	burst    = 5
	interval = time.Second
)

var handlers = map[string]vnode.Handler{"take": vnode.Typed(take)}

// A bucket needs only the time at which it will be full again. That time is by
// its owner's clock, so a failover gains or loses the difference between two clocks.
type bucket struct{ Full time.Time }

// take takes a permit and returns 0, or returns how long it is until there is one.
func take(_ context.Context, tx *vnode.Tx, _ struct{}) (time.Duration, error) {
	b, _, err := vnode.GetDoc[bucket](tx)
	if err != nil {
		return 0, err
	}
	now := time.Now()
	debt := max(0, b.Full.Sub(now)) + interval
	if debt > burst*interval {
		return debt - burst*interval, nil
	}
	err = vnode.PutDoc(tx, bucket{now.Add(debt)})
	tx.Expire(debt + interval) // a full bucket needs no row
	return 0, err
}

// routes serves every user, whichever node owns the bucket.
func routes(c *client.Client) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /take/{user}", func(w http.ResponseWriter, r *http.Request) {
		wait, err := client.CallDoc[time.Duration](r.Context(), c, "bucket:"+r.PathValue("user"), "take", struct{}{})
		switch {
		case errors.Is(err, client.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil: // at worst a permit is wasted
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case wait > 0:
			w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	})
	return http.NewCrossOriginProtection().Handler(mux)
}
