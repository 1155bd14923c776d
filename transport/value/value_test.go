package value_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/value"
)

func pack(t testing.TB, v any) []byte {
	t.Helper()
	var b bytes.Buffer
	enc := msgpack.NewEncoder(&b)
	enc.SetSortMapKeys(true)
	if err := enc.Encode(v); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func read(t testing.TB, v any) value.Value {
	t.Helper()
	got, rest := value.Read(pack(t, v))
	if got.Kind() == value.KindMissing || len(rest) > 0 {
		t.Fatalf("%v is not read whole", v)
	}
	return got
}

// wantOrder checks the order of two values, and of what they are encoded as.
func wantOrder(t *testing.T, a, b value.Value, want int) {
	t.Helper()
	x, y := a.Append(nil), b.Append(nil)
	if compare(a, b) != want || bytes.Compare(x, y) != want || want != 0 && bytes.HasPrefix(x, y) {
		t.Fatalf("%x against %x: their values give %d, want %d", x, y, compare(a, b), want)
	}
	back, rest, ok := value.Decode(append(x, y...))
	if !ok || compare(back, a) != 0 || !bytes.Equal(rest, y) {
		t.Fatalf("%x does not decode to its value", x)
	}
	if again, _ := value.Read(a.AppendMsgpack(nil)); compare(again, a) != 0 {
		t.Fatalf("%x changes on its way through msgpack", x)
	}
	if start, end := a.Kind().Bounds(); string(x) < start || string(x) >= end {
		t.Fatalf("%x lies outside its kind's bounds", x)
	}
}

func TestOneOrder(t *testing.T) {
	ranks := [][]any{
		{nil}, {false}, {true},
		{math.NaN()}, {math.Inf(-1)}, {-1e300}, {-0x1p64}, {int64(math.MinInt64), -0x1p63}, {int64(math.MinInt64 + 1)},
		{int32(-70000)}, {int16(-300)}, {-1.5}, {-1, int8(-1), -1.0}, {-5e-324},
		{0, 0.0, math.Copysign(0, -1)}, {5e-324}, {0.1, float32(0.1)}, {1, uint8(1), int64(1), 1.0},
		{1 << 53, 0x1p53}, {1<<53 + 1}, {uint64(math.MaxUint64)}, {0x1p64}, {math.MaxFloat64}, {math.Inf(1)},
		{""}, {"\x00"}, {"\x00\x01"}, {"007"}, {"a"}, {"a\x00"}, {strings.Repeat("a", 40)}, {strings.Repeat("a", 70000)}, {"é"},
		{time.Time{}}, {time.Unix(-1, 5)}, {time.Unix(7, 0)}, {time.Unix(7, 1)}, {time.Unix(1<<35, 0)},
		{[]byte{}}, {[]byte{0xFF}}, {[]int{1}}, {make([]int, 20)}, {map[string]int{"a": 1}},
	}
	for i, low := range ranks {
		for j, high := range ranks {
			for _, a := range low {
				for _, b := range high {
					wantOrder(t, read(t, a), read(t, b), cmp.Compare(i, j))
				}
			}
		}
	}
}

func TestNumbersCompareExactly(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	near := func(n uint64) (value.Value, *big.Float) {
		n += r.Uint64N(3)
		switch sign := float64(1 - 2*r.IntN(2)); r.IntN(3) {
		case 0:
			return value.Uint(n), new(big.Float).SetUint64(n)
		case 1:
			return value.Int(-int64(n)), new(big.Float).SetInt64(-int64(n))
		default:
			f := sign * (float64(n) + float64(r.IntN(2))/2)
			return value.Float(f), big.NewFloat(f)
		}
	}
	for range 20000 {
		n := r.Uint64() >> r.IntN(64)
		a, x := near(n)
		b, y := near(n)
		wantOrder(t, a, b, x.Cmp(y))
	}
}

// These bytes are in users' sort keys and indexes.
func TestEncodingIsStable(t *testing.T) {
	var got []byte
	for _, v := range []any{nil, true, -2, 0, 1.5, "a\x00", time.Unix(1, 2), []byte{7}} {
		got = read(t, v).Append(got)
	}
	const want = "1021" + "31f7fd7fffffffffffffff" + "32" + "330801c000000000000000" + "406100ff0001" + "50800000000000000100000002" + "60070001"
	if fmt.Sprintf("%x", got) != want {
		t.Errorf("got %x", got)
	}
}

func TestTerms(t *testing.T) {
	long := strings.Repeat("x", 1000)
	doc := pack(t, map[string]any{"a": map[string]any{"b": map[string]int{"c": 1}}, "a.d": 2, "ab": nil, "list": []int{3}, "long": long})
	for path, want := range map[string][]byte{
		"a.b.c": value.Int(1).Append(nil), "a.d": value.Int(2).Append(nil), "ab": value.Null().Append(nil),
		"long": value.Text(long).Append(nil)[:value.MaxTerm],
		"a":    nil, "a.": nil, "a.b.c.d": nil, "list": nil, "list.0": nil, "": nil, "z": nil,
	} {
		if got, ok := value.Term([]byte{9}, doc, path); ok != (want != nil) || !bytes.Equal(got[1:], want) {
			t.Errorf("%q: got %x, %t; want %x", path, got, ok, want)
		}
	}
	buf := make([]byte, 0, 2*value.MaxTerm)
	if n := testing.AllocsPerRun(10, func() { value.Term(buf, doc, "a.b.c"); value.Term(buf, doc, "long") }); n > 0 {
		t.Errorf("Term allocates %v times", n)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(pack(f, map[string]any{"a": map[string]any{"b": time.Unix(1, 1)}, "c": []any{1.5, "x", []byte{1}}}), "a.b")
	f.Fuzz(func(t *testing.T, doc []byte, path string) {
		value.Term(nil, doc, path)
		v, rest := value.Read(doc)
		whole := v.Kind() != value.KindMissing && len(rest) == 0
		if err := codec.Check(doc, len(doc)); whole != (err == nil) {
			t.Fatalf("read whole: %t; the library says %v", whole, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(value.Text("a\x00").Append(value.Float(-1.5).Append(nil)))
	f.Add(value.Time(time.Unix(1, 1)).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if v, rest, ok := value.Decode(b); ok && !bytes.Equal(append(v.Append(nil), rest...), b) {
			t.Fatalf("%x decodes to a value that is encoded as %x", b, v.Append(nil))
		}
	})
}

func ExampleValue_Append() {
	nine, ten := value.Float(9.5).Append(nil), value.Int(10).Append(nil)
	fmt.Println(bytes.Compare(nine, ten))
	// Output: -1
}

// compare is the order that the package promises, worked out without its encoding.
func compare(a, b value.Value) int {
	if a.Kind() != b.Kind() {
		return cmp.Compare(a.Kind(), b.Kind())
	}
	switch a.Kind() {
	case value.KindBool:
		return cmp.Compare(a.String(), b.String())
	case value.KindNumber:
		x, _ := a.Float()
		y, _ := b.Float()
		if math.IsNaN(x) || math.IsNaN(y) {
			return cmp.Compare(x, y)
		}
		return exactly(a).Cmp(exactly(b))
	case value.KindTime:
		x, _ := a.Time()
		y, _ := b.Time()
		return cmp.Or(cmp.Compare(x.Unix(), y.Unix()), cmp.Compare(x.Nanosecond(), y.Nanosecond()))
	}
	return bytes.Compare(a.Data(), b.Data())
}

func exactly(v value.Value) *big.Float {
	if n, ok := v.Int(); ok {
		return new(big.Float).SetInt64(n)
	}
	if n, ok := v.Uint(); ok {
		return new(big.Float).SetUint64(n)
	}
	f, _ := v.Float()
	return big.NewFloat(f)
}
