package membership_test

import (
	"context"
	"fmt"

	"github.com/onehop-go/onehop/membership"
)

func Example() {
	a, err := membership.Start(membership.Config{Name: "a", Listen: "127.0.0.1:0"})
	if err != nil {
		panic(err)
	}
	defer a.Close()

	seed := a.Peers()[0].Addr
	b, err := membership.Start(membership.Config{Name: "b", Listen: "127.0.0.1:0", Join: []string{seed}})
	if err != nil {
		panic(err)
	}
	defer b.Close()

	// b joins in the background anyway; Join waits for it.
	if err := b.Join(context.Background()); err != nil {
		panic(err)
	}
	for _, p := range b.Peers() {
		fmt.Println(p.Name, p.Alive)
	}
	// Output:
	// a true
	// b true
}
