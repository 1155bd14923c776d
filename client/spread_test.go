package client_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/onehop-go/onehop/client"
)

func TestSpreadCounter(t *testing.T) {
	onCluster(t, func(r *rig) {
		const parts, callers, each = 32, 20, 20
		counter := must(r.Spread("views", parts))
		sums := func(want int64) {
			r.Helper()
			if got, err := counter.Sum(r.ctx); got != want || err != nil {
				r.Fatalf("the sum is %d, %v; want %d", got, err, want)
			}
		}
		sums(0)
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range each {
					r.is(counter.Add(r.ctx, 3), nil)
					r.is(counter.Add(r.ctx, -1), nil)
				}
			})
		}
		all.Wait()
		sums(2 * callers * each)
		owners := map[string]bool{}
		for item, err := range r.Scan(r.ctx) {
			r.is(err, nil)
			owners[r.Owner(item.Key).Name] = true
		}
		if len(owners) < 2 {
			r.Errorf("only %v took writes", owners)
		}
		r.is(counter.Delete(r.ctx), nil)
		sums(0)

		largest := fmt.Append(nil, int64(math.MaxInt64))
		r.is(r.PutMany(r.ctx, map[string][]byte{"views#0": largest, "views#1": []byte("1"), "views#2": []byte("-1")}), nil)
		sums(math.MaxInt64)
		for _, bad := range []string{"0", "many", ""} { // the first overflows
			r.is(r.Put(r.ctx, "views#2", []byte(bad)), nil)
			_, err := counter.Sum(r.ctx)
			r.is(err, client.ErrInvalid)
		}
		for _, parts := range []int{-1, 0, 1025} {
			_, err := r.Spread("views", parts)
			r.is(err, client.ErrInvalid)
		}
	})
}

func ExampleClient_Spread() {
	ctx := context.Background()
	node := cluster(ctx)
	defer node.Close()

	views, err := node.Client().Spread("views:home", 16)
	if err != nil {
		panic(err)
	}
	for range 100 {
		_ = views.Add(ctx, 1)
	}
	fmt.Println(views.Sum(ctx))
	// Output: 100 <nil>
}
