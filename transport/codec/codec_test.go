package codec

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

func nested(depth int) []byte { return append(bytes.Repeat([]byte{0x91}, depth), 0xc0) }

func TestCheck(t *testing.T) {
	varied, err := msgpack.Marshal(map[string]any{"a": []any{1, -2.5, nil, true, []byte{1}, time.Unix(1, 2), uint64(math.MaxUint64)}})
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		data []byte
		ok   bool
	}{
		"every type":      {varied, true},
		"at the limit":    {nested(4), true},
		"past the limit":  {nested(5), false},
		"empty":           {nil, false},
		"cut short":       {varied[:len(varied)-1], false},
		"two values":      {[]byte{1, 2}, false},
		"unused code":     {[]byte{0xc1}, false},
		"giant array":     {[]byte{0xdd, 0xff, 0xff, 0xff, 0xff}, false},
		"giant map":       {[]byte{0xdf, 0x7f, 0xff, 0xff, 0xff, 1}, false},
		"giant string":    {[]byte{0xdb, 0xff, 0xff, 0xff, 0xff, 'x'}, false},
		"giant extension": {[]byte{0xc9, 0xff, 0xff, 0xff, 0xff, 1}, false},
	} {
		if err := Check(tc.data, 4); (err == nil) != tc.ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := Check(nested(1<<20), 128); !errors.Is(err, ErrTooDeep) {
		t.Errorf("a million levels: got %v", err)
	}
}

func TestPrimitivesRoundTripWithoutAllocating(t *testing.T) {
	w, r := NewWriter(), new(Reader)
	allocs := testing.AllocsPerRun(10, func() {
		w.Buf = w.Buf[:0]
		w.Fields(4)
		w.Uint(math.MaxUint64)
		w.Int(math.MinInt64)
		w.Bool(true)
		w.String("\xff")
		r.Reset(w.Buf)
		r.Fields(4)
		if r.Uint() != math.MaxUint64 || r.Int() != math.MinInt64 || !r.Bool() || string(r.Bytes()) != "\xff" || r.End() != nil {
			t.Fatalf("% x read back wrongly: %v", w.Buf, r.Err())
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzUnmarshal(f *testing.F) {
	type message struct {
		Name  string
		Rows  [][]byte
		Inner *struct{ IDs []uint64 }
	}
	seed, _ := msgpack.Marshal(message{"a", [][]byte{{1}}, nil})
	f.Add(seed)
	f.Add(nested(20))
	f.Add([]byte{0x81, 0xa4, 'R', 'o', 'w', 's', 0xdd, 0x7f, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Unmarshal[message](data)
		runtime.ReadMemStats(&after)
		if grew := after.TotalAlloc - before.TotalAlloc; grew > 1<<20+200*uint64(len(data)) {
			t.Errorf("%d bytes of input took %d of memory", len(data), grew)
		}
		if err == nil && Check(data, maxMessageDepth) != nil {
			t.Error("decoded what the check refuses")
		}
	})
}
