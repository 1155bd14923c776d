package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/membership/ledger"
	"github.com/onehop-go/onehop/ring"
)

func ExampleLedger_Propose() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	l, err := ledger.Open(ledger.Config{ID: 1, FS: vfs.NewMem(), Dir: "ledger",
		Send: func(context.Context, ring.NodeID, [][]byte) error { return errors.New("no network") }})
	check(err)
	defer l.Close()

	first, err := ring.Found(7, ring.Member{ID: 1, Node: ring.Node{Name: "a", Addr: "127.0.0.1:7101"}}, ring.Settings{})
	check(err)
	check(l.Found(first))

	draft := l.Topology().Edit()
	draft.SetMember(ring.Member{ID: 2, Node: ring.Node{Name: "b", Addr: "127.0.0.1:7102"}})
	next, err := draft.Done()
	check(err)
	check(l.Propose(context.Background(), next))
	fmt.Println("epoch", l.Topology().Epoch())

	err = l.Propose(context.Background(), next)
	fmt.Println("stale the second time:", errors.Is(err, ledger.ErrStale))
	// Output:
	// epoch 2
	// stale the second time: true
}
