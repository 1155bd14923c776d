package history

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/ring"
)

func get(value string, seq uint64) Op {
	return Op{Kind: Get, Value: value, Version: ring.Version{Term: 1, Seq: seq}}
}
func put(value string) Op             { return Op{Kind: Put, Value: value} }
func incr(delta int64, sum string) Op { return Op{Kind: Incr, Delta: delta, Value: sum} }
func create(value string) Op          { return Op{Kind: Put, Value: value, IfAbsent: true} }
func swap(value string, seq uint64) Op {
	return Op{Kind: Put, Value: value, IfVersion: true, Version: ring.Version{Term: 1, Seq: seq}}
}

func ended(o Outcome, op Op) Op {
	op.Outcome = o
	return op
}

var (
	missing = Op{Kind: Get, Outcome: NotFound}
	remove  = Op{Kind: Delete}
)

// inTurn makes each call return before the next one starts.
func inTurn(ops ...Op) []Op {
	for i := range ops {
		ops[i].Key, ops[i].Call, ops[i].Return = "k", int64(2*i), int64(2*i+1)
	}
	return ops
}

// firstSpansAll keeps the first call open until after the last.
func firstSpansAll(ops ...Op) []Op {
	inTurn(ops...)[0].Return = int64(2 * len(ops))
	return ops
}

func verdict(ops []Op) error {
	if found := Check(ops); len(found) > 0 {
		return found[0]
	}
	return nil
}

func TestCheck(t *testing.T) {
	for name, tc := range map[string]struct {
		ops  []Op
		want error
	}{
		"every kind of call": {inTurn(missing, create("1"), get("1", 1), swap("5", 1), incr(2, "7"), remove, missing, incr(1, "1")), nil},
		"rightful conflicts": {inTurn(put("a"), get("a", 1), ended(Conflict, create("b")), put("c"), ended(Conflict, swap("d", 1))), nil},
		"read during write":  {firstSpansAll(put("a"), missing, get("a", 1)), nil},
		"unknown, never":     {inTurn(put("a"), ended(Unknown, put("b")), get("a", 1)), nil},
		"unknown, late":      {inTurn(ended(Unknown, put("b")), put("a"), get("a", 1), get("b", 2)), nil},
		"unknown increment":  {inTurn(ended(Unknown, incr(5, "")), incr(1, "1"), incr(1, "7"), get("7", 3)), nil},
		"failed read":        {inTurn(put("a"), ended(Failed, get("", 0))), nil},
		"only failures":      {inTurn(ended(Failed, put("a"))), nil},

		"lost row":           {inTurn(put("a"), missing), ErrLost},
		"lost increment":     {inTurn(incr(1, "1"), incr(1, "2"), get("1", 1)), ErrLost},
		"doubled increment":  {inTurn(incr(1, "1"), get("2", 2)), ErrDoubled},
		"doubled unknown":    {inTurn(ended(Unknown, incr(1, "")), get("2", 2)), ErrDoubled},
		"failed but counted": {inTurn(incr(1, "1"), ended(Failed, incr(1, "")), get("2", 2)), ErrDoubled},

		"stale read":              {inTurn(put("a"), put("b"), get("a", 1)), ErrNotLinearizable},
		"read goes back":          {firstSpansAll(put("a"), get("a", 1), missing), ErrNotLinearizable},
		"value from nowhere":      {inTurn(get("a", 1)), ErrNotLinearizable},
		"deleted row returns":     {inTurn(put("a"), remove, get("a", 1)), ErrNotLinearizable},
		"failed but applied":      {inTurn(ended(Failed, put("a")), get("a", 1)), ErrNotLinearizable},
		"unknown before start":    {inTurn(get("a", 1), ended(Unknown, put("a"))), ErrNotLinearizable},
		"unknown put twice":       {inTurn(ended(Unknown, put("a")), get("a", 1), put("b"), get("a", 3)), ErrNotLinearizable},
		"unknown swap, too late":  {inTurn(put("a"), get("a", 1), put("b"), ended(Unknown, swap("c", 1)), get("c", 3)), ErrNotLinearizable},
		"two swaps win":           {inTurn(put("a"), get("a", 1), swap("b", 1), swap("c", 1)), ErrNotLinearizable},
		"two creates win":         {inTurn(create("a"), create("b")), ErrNotLinearizable},
		"swap on an equal value":  {inTurn(put("a"), get("a", 1), put("a"), swap("b", 1)), ErrNotLinearizable},
		"baseless conflict":       {inTurn(put("a"), get("a", 1), ended(Conflict, swap("b", 1))), ErrNotLinearizable},
		"version moves by itself": {inTurn(put("a"), get("a", 1), get("a", 2)), ErrNotLinearizable},
		"one sum given twice":     {inTurn(incr(1, "1"), incr(1, "1")), ErrNotLinearizable},
		"sum of a word":           {inTurn(put("a"), incr(1, "1")), ErrNotLinearizable},
	} {
		if got := verdict(tc.ops); !errors.Is(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestGivingUpIsNoPass(t *testing.T) {
	var ops []Op
	for i := range 30 {
		ops = append(ops, ended(Unknown, put(strconv.Itoa(i))))
	}
	ops = inTurn(append(ops, get("never written", 1))...)
	if err := checkLinearizable(ops, 10_000); !errors.Is(err, ErrUndecided) {
		t.Errorf("got %v, want %v", err, ErrUndecided)
	}
}

func TestOneWrongReadAmongOverlappingCallsIsFound(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		ops := []Op{put("0")}
		var value int64
		var seq uint64
		for i := range int64(200) {
			switch rng.IntN(3) {
			case 0:
				value, seq = 1000*i, seq+1
				ops = append(ops, put(strconv.FormatInt(value, 10)))
			case 1:
				value, seq = value+1, seq+1
				ops = append(ops, incr(1, strconv.FormatInt(value, 10)))
			default:
				ops = append(ops, get(strconv.FormatInt(value, 10), seq))
			}
		}
		for i := range inTurn(ops...) {
			ops[i].Call -= rng.Int64N(6)
			ops[i].Return += rng.Int64N(6)
		}
		if err := verdict(ops); err != nil {
			t.Fatalf("seed %d: a correct history fails: %v", seed, err)
		}
		stale := get("0", 0)
		stale.Key, stale.Call, stale.Return = "k", 300, 301
		if err := verdict(append(ops, stale)); !errors.Is(err, ErrNotLinearizable) {
			t.Fatalf("seed %d: a stale read gives %v", seed, err)
		}
	}
}

func TestViolationPointsAtTheWrongAnswer(t *testing.T) {
	v := Check(inTurn(put("old"), put("<img>"), get("old", 1), remove))[0]
	if want := `get "k" -> "old"`; !strings.Contains(v.Error(), want) {
		t.Errorf("%q does not name %s", v, want)
	}
	var page strings.Builder
	if err := v.WritePage(&page, []Note{{Text: "kill n2"}}); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"kill n2": true, `\"old\" v1.1`: true, `<img>`: false, `\u003cimg`: false} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the page holds %s: %v, want %v", text, !want, want)
		}
	}
}
