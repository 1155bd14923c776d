package ring_test

import (
	"fmt"
	"log"

	"github.com/onehop-go/onehop/ring"
)

var caches = []ring.Node{
	{Name: "a", Addr: "127.0.0.1:7101"},
	{Name: "b", Addr: "127.0.0.1:7102"},
	{Name: "c", Addr: "127.0.0.1:7103"},
}

func Example() {
	r, err := ring.New(ring.Ketama, caches)
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"cart:1", "cart:2", "cart:3"} {
		fmt.Println(key, r.Owner(key).Addr)
	}
	// Output:
	// cart:1 127.0.0.1:7101
	// cart:2 127.0.0.1:7102
	// cart:3 127.0.0.1:7103
}

func ExampleRing_Add() {
	three, err := ring.New(ring.Ketama, caches, ring.Balanced())
	if err != nil {
		log.Fatal(err)
	}
	four, err := three.Add(ring.Node{Name: "d", Addr: "127.0.0.1:7104"})
	if err != nil {
		log.Fatal(err)
	}
	movedTo := map[string]int{}
	for i := range 10_000 {
		key := fmt.Sprint("cart:", i)
		if owner := four.Owner(key); owner != three.Owner(key) {
			movedTo[owner.Name]++
		}
	}
	fmt.Println(movedTo)
	// Output: map[d:2544]
}

func ExampleRing_MarshalBinary() {
	r, err := ring.New(ring.Ketama, caches, ring.Balanced())
	if err != nil {
		log.Fatal(err)
	}
	data, err := r.MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}

	var shared ring.Ring // in another process
	if err := shared.UnmarshalBinary(data); err != nil {
		log.Fatal(err)
	}
	fmt.Println(shared.Owner("cart:1") == r.Owner("cart:1"))
	// Output: true
}

func ExampleMemcached() {
	r, err := ring.Memcached([]ring.Node{
		{Addr: "127.0.0.1:11211", Weight: 1024},
		{Addr: "127.0.0.1:11212", Weight: 512},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Owner("cart:1").Addr)
	// Output: 127.0.0.1:11212
}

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
