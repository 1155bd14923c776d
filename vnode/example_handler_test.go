package vnode_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/vnode"
)

// startAlone founds a cluster of one node, in memory.
func startAlone(ctx context.Context, cfg vnode.Config) *vnode.Node {
	cfg.Name, cfg.Listen, cfg.Store = "a", "127.0.0.1:0", vnode.Memory
	n, err := vnode.Start(ctx, cfg)
	if err == nil {
		err = n.Init(ctx)
	}
	if err != nil {
		panic(err)
	}
	return n
}

func ExampleHandler() {
	ctx := context.Background()
	n := startAlone(ctx, vnode.Config{Handlers: map[string]vnode.Handler{
		"book": func(_ context.Context, tx *vnode.Tx, guest []byte) ([]byte, error) {
			if holder, taken := tx.Get(); taken {
				return holder, nil
			}
			tx.Put(guest)
			return guest, nil
		},
	}})
	defer n.Close()

	for _, guest := range []string{"Ada", "Bob"} {
		holder, err := n.Client().Call(ctx, "seat:12A", "book", []byte(guest))
		fmt.Println(string(holder), err)
	}
	// Output:
	// Ada <nil>
	// Ada <nil>
}

func ExampleTyped() {
	type Account struct{ Cents int64 }
	pay := func(_ context.Context, tx *vnode.Tx, cents int64) (Account, error) {
		account, _, err := vnode.GetDoc[Account](tx)
		if err != nil {
			return account, err
		}
		if account.Cents += cents; account.Cents < 0 {
			return account, errors.New("too little money")
		}
		return account, vnode.PutDoc(tx, account)
	}

	ctx := context.Background()
	n := startAlone(ctx, vnode.Config{Handlers: map[string]vnode.Handler{"pay": vnode.Typed(pay)}})
	defer n.Close()

	fmt.Println(client.CallDoc[Account](ctx, n.Client(), "ada", "pay", 500))
	fmt.Println(client.CallDoc[Account](ctx, n.Client(), "ada", "pay", -800))
	fmt.Println(client.GetDoc[Account](ctx, n.Client(), "ada"))
	// Output:
	// {500} <nil>
	// {0} the handler failed: too little money
	// {500} <nil>
}

// A job that runs on whichever node owns its key.
func ExampleOwnership() {
	events := make(chan string)
	n := startAlone(context.Background(), vnode.Config{Own: func(ctx context.Context, r vnode.Ownership) {
		if r.Contains("job:invoices") {
			events <- "sending invoices" // and r.Token with each
			<-ctx.Done()
			events <- "stopped"
		}
	}})
	fmt.Println(<-events)
	n.Close()
	fmt.Println(<-events)
	// Output:
	// sending invoices
	// stopped
}
