package vnode_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/vnode"
)

// Three nodes in one process. A real program embeds one.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "onehop")
	defer os.RemoveAll(dir)

	var nodes []*vnode.Node
	var seeds []string
	for _, name := range []string{"a", "b", "c"} {
		n, err := vnode.Start(ctx, vnode.Config{Name: name, Listen: "127.0.0.1:0", Join: seeds, Dir: filepath.Join(dir, name)})
		if err != nil {
			panic(err)
		}
		defer n.Close()
		nodes, seeds = append(nodes, n), append(seeds, n.Addr())
	}
	if err := nodes[0].Init(ctx); err != nil { // once in the cluster's life
		panic(err)
	}
	if _, err := (admin.Cluster{Seeds: seeds}).Wait(ctx, 3); err != nil {
		panic(err)
	}

	_ = nodes[0].Client().Put(ctx, "cart:42", []byte("tea"))
	_ = nodes[0].Leave(ctx) // its rows move to the others
	value, err := nodes[1].Client().Get(ctx, "cart:42")
	fmt.Println(string(value), err)
	// Output: tea <nil>
}
