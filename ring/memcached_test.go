package ring

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestMemcachedPlacesAsLibmemcached(t *testing.T) {
	files := must(filepath.Glob(filepath.Join("..", "..", "shared", "vectors", "ketama-*.json")))
	if len(files) == 0 {
		t.Skip("libmemcached's placements are not in ../shared/vectors, beside the repository")
	}
	for _, file := range files {
		var vectors struct {
			Servers    []Node
			Placements [][2]string
		}
		if err := json.Unmarshal(must(os.ReadFile(file)), &vectors); err != nil || len(vectors.Placements) == 0 {
			t.Fatalf("%s has no placements: %v", file, err)
		}
		r := must(Memcached(vectors.Servers))
		for _, p := range vectors.Placements {
			if got := r.Owner(p[0]).Addr; got != p[1] {
				t.Errorf("%s: %q is on %s, want %s", filepath.Base(file), p[0], got, p[1])
			}
		}
	}
}

func TestMemcachedRoundsAsFloat32(t *testing.T) {
	for servers, want := range map[int]int{1: 40, 5: 40, 25: 39} {
		if got := digests(1, uint64(servers), servers); got != want {
			t.Errorf("each of %d servers has %d digests, want %d", servers, got, want)
		}
	}
}

func TestMemcachedLabels(t *testing.T) {
	for addr, want := range map[string]string{
		"cache:11211": "cache", "cache": "cache", "cache:011212": "cache:11212",
		"[::1]:11211": "::1", "[::1]": "::1", "[::1]:7": "::1:7", "/run/cache.sock": "/run/cache.sock:0",
	} {
		if got, err := serverLabel(addr); got != want || err != nil {
			t.Errorf("%s is hashed as %q, %v; want %q", addr, got, err, want)
		}
	}
	for _, addr := range []string{"", ":11211", "cache:", "cache:http", "cache:70000", "::1"} {
		_, err := Memcached([]Node{{Addr: addr}})
		wantError(t, err, "no server's address")
	}
	_, err := Memcached([]Node{{Addr: "a", Weight: -1}})
	wantError(t, err, "weight -1")
	_, err = Memcached(slices.Repeat([]Node{{Addr: "a", Weight: maxServerWeight}}, 3))
	wantError(t, err, "overflows")
	_, err = Memcached(nil)
	wantError(t, err, "no nodes")
}

func TestMemcachedEqualPointsGoToTheFirstListed(t *testing.T) {
	r := must(Memcached([]Node{{Name: "z", Addr: "cache"}, {Name: "a", Addr: "cache:11211"}, {Name: "slight", Addr: "other"}}))
	for _, key := range keys(500) {
		if r.Owner(key).Name == "a" {
			t.Fatalf("%q is on the second of two equal servers", key)
		}
	}
}

func TestMemcachedRingChanges(t *testing.T) {
	var list []Node
	for i := range 4 {
		list = append(list, Node{Addr: fmt.Sprintf("10.0.0.%d:11211", i), Weight: 1 + 1000*i}) // the first gets no point
	}
	var shared Ring
	check(shared.UnmarshalBinary(must(must(Memcached(list[:3])).MarshalBinary())))
	changed := must(must(shared.Add(list[3])).Remove(list[1].Addr))
	if want := must(Memcached(slices.Delete(list, 1, 2))); !reflect.DeepEqual(changed, want) {
		t.Error("the ring differs from one made of the same list")
	}
	key := strings.Repeat("k", 250)
	if n := testing.AllocsPerRun(100, func() { changed.Owner(key) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
