package ring_test

import (
	"fmt"
	"log"

	"github.com/onehop-go/onehop/ring"
)

func ExampleDraft() {
	t, err := ring.Found(42, ring.Member{ID: 1, Node: ring.Node{Name: "a"}}, ring.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	d := t.Edit()
	d.SetMember(ring.Member{ID: 2, Node: ring.Node{Name: "b"}})
	d.SetMember(ring.Member{ID: 3, Node: ring.Node{Name: "c"}})
	d.Place(2)
	d.Place(3)
	for i := range d.Len() { // a cluster copies the rows before it does this
		d.SetReplicas(i, d.Range(i).Home, nil)
	}
	next, err := d.Done()
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("epoch", next.Epoch(), "has", next.Len(), "ranges")
	shares := next.Shares()
	for _, m := range next.Members() {
		fmt.Printf("%s: %d tokens, %.4f\n", m.Name, shares[m.ID].Tokens, shares[m.ID].Primary)
	}
	// Output:
	// epoch 2 has 768 ranges
	// a: 256 tokens, 0.3333
	// b: 256 tokens, 0.3333
	// c: 256 tokens, 0.3333
}
