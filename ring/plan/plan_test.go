package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/ring"
)

func compare(t *testing.T, c Config) (*Report, map[string]Scheme) {
	t.Helper()
	r, err := Compare(c)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]Scheme{}
	for _, s := range r.Schemes {
		byName[s.Name] = s
	}
	return r, byName
}

func named(names ...string) (keys []Key) {
	for _, name := range names {
		keys = append(keys, Key{Name: name})
	}
	return keys
}

func TestEvenLoad(t *testing.T) {
	for _, tc := range []struct {
		config          Config
		minimum, modulo float64
	}{
		{Config{Nodes: 10, Add: 1}, 1.0 / 11, 10.0 / 11},
		{Config{Nodes: 4, Add: 4}, 0.5, 0.5},
		{Config{Nodes: 12, Remove: 3}, 0.25, 0.75},
		{Config{Nodes: 2, Remove: 1}, 0.5, 0.5},
	} {
		r, got := compare(t, tc.config)
		if len(got) != 8 || math.Abs(r.Minimum-tc.minimum) > 1e-9 || math.Abs(got[modulo].Moved-tc.modulo) > 1e-9 {
			t.Errorf("%+v: the minimum is %v, and mod N moves %v", tc.config, r.Minimum, got[modulo].Moved)
		}
		for name, within := range map[string]float64{"ketama": 0.01, "fixed": 0.02, "range": 0.06, "dynamic": 0.06, "jump": 0.1, "hashed tokens": 0.2} {
			if s := got[name]; math.Abs(s.OverMinimum-1) > within || s.Data.FullestAfter > 1+within {
				t.Errorf("%+v: %s moves %.3f of the minimum, and the fullest has %.3f", tc.config, name, s.OverMinimum, s.Data.FullestAfter)
			}
		}
		// Every scheme but mod N moves only what joiners get or leavers had.
		for _, s := range r.Schemes[1:] {
			changed := 0.0
			for _, shares := range [][]float64{s.Data.Before, s.Data.After} {
				for _, share := range shares[min(r.Before, r.After):] {
					changed += share
				}
			}
			if math.Abs(changed-s.Moved) > 1e-9 {
				t.Errorf("%+v: %s moves %v, of which %v is of the changed nodes", tc.config, s.Name, s.Moved, changed)
			}
		}
	}
}

func TestKeysLandWhereARingPutsThem(t *testing.T) {
	keys := named("a", "b", "c", "d", "e", "f")
	r, _ := compare(t, Config{Nodes: 2, Add: 1, Keys: keys})
	fixed, err := ring.New(ring.Fixed, []ring.Node{node(0), node(1), node(2)})
	if err != nil || len(r.Heaviest) != len(keys) {
		t.Fatal(err, r.Heaviest)
	}
	for _, k := range r.Heaviest {
		if got := node(k.Nodes["fixed"].To); got != fixed.Owner(k.Name) {
			t.Errorf("%q is on %v, want %v", k.Name, got, fixed.Owner(k.Name))
		}
	}
}

func TestKeysWithLoads(t *testing.T) {
	random, keys := rand.New(rand.NewPCG(1, 2)), make([]Key, 5000)
	for i := range keys {
		keys[i] = Key{Name: fmt.Sprint("user:", i), Bytes: random.Int64N(1000), Requests: 1}
	}
	keys[77].Requests = 4999 // half of them
	config := Config{Nodes: 5, Add: 1, Keys: keys, SplitSize: 20_000}
	r, got := compare(t, config)
	if len(r.Heaviest) != heaviestKeys || r.Heaviest[0].Name != "user:77" || r.Heaviest[0].Share != 0.5 {
		t.Errorf("the heaviest keys are %v", r.Heaviest)
	}
	for _, s := range r.Schemes {
		if s.Requests.FullestAfter < 3 || s.Requests.After[r.Heaviest[0].Nodes[s.Name].To] < 0.5 {
			t.Errorf("%s spreads the requests as %v", s.Name, s.Requests.After)
		}
	}
	for _, s := range []Scheme{got["range"], got["dynamic"]} {
		if least := int(r.Bytes / 20_000); s.Ranges <= least || s.Ranges > 2*least+2 || s.Moved > 1.05*r.Minimum+20_000/r.Bytes {
			t.Errorf("%s has %d ranges and moves %v", s.Name, s.Ranges, s.Moved)
		}
	}
	if again, _ := compare(t, config); !reflect.DeepEqual(r, again) {
		t.Error("the same change gave another report")
	}
	if remarks := r.remarks(); len(remarks) != 2 || !strings.Contains(remarks[1], "user:77 alone is 3.00 times") {
		t.Errorf("the remarks are %q", remarks)
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]Config{
		"start from 0":     {Add: 1},
		"one change":       {Nodes: 3, Add: 1, Remove: 1},
		"at most 2048":     {Nodes: 3, Add: math.MaxInt},
		"keep at least":    {Nodes: 3, Remove: 3},
		"-1 partitions":    {Nodes: 3, Add: 1, Partitions: -1},
		"keys with sizes":  {Nodes: 3, Add: 1, SplitSize: 1 << 20},
		"no keys":          {Nodes: 3, Add: 1, Integers: true},
		`"-4" cannot be`:   {Nodes: 3, Add: 1, Integers: true, Keys: named("-4")},
		"NaN requests":     {Nodes: 3, Add: 1, Keys: []Key{{Name: "a", Requests: math.NaN()}}},
		`"a" is given twi`: {Nodes: 3, Add: 1, Keys: named("a", "b", "a")},
	} {
		if _, err := Compare(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestKeysStayText(t *testing.T) {
	r, _ := compare(t, Config{Nodes: 2, Add: 1, Keys: named("<script>alert(1)</script>", "\x1b[2J\tx\xff")})
	var page, text strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, unwanted := range []string{"<script", "src=", "href=", "NaN", "ZgotmplZ"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
	if !strings.Contains(page.String(), "&lt;script&gt;") || !strings.Contains(page.String(), "<svg") || !strings.Contains(text.String(), `"\x1b[2J\tx\xff"`) {
		t.Errorf("got\n%s\n%s", &page, &text)
	}
}
