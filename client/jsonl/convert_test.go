package jsonl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/onehop-go/onehop/transport/protocol"
)

func roundTrip(text string) (string, error) {
	doc, err := FromJSON([]byte(text))
	if err != nil {
		return "", err
	}
	back, err := ToJSON(doc)
	return string(back), err
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

var unchanged = []string{
	`{"z":1,"a":[true,false,null],"":{}}`,
	`[9007199254740993,-9223372036854775808,18446744073709551615,0,-1,-33,128]`,
	`[0.1,2.0,-0.0,1e+21,5e-324,1.7976931348623157e+308,0.30000000000000004]`,
	`"日本語 עברית 😀 <&> \u0000 \" \\ \n ` + "\ufffd\u2028" + `"`,
	nested(protocol.MaxDepth),
}

func TestDocumentsComeBackUnchanged(t *testing.T) {
	texts := unchanged
	for _, n := range []int{15, 16, 31, 32, 255, 256, 65535, 65536} { // where headers grow
		fields := make([]string, n)
		for i := range fields {
			fields[i] = fmt.Sprintf(`"f%d":%d`, i, i)
		}
		texts = append(texts, `["`+strings.Repeat("x", n)+`",[`+strings.Repeat("1,", n-1)+`2],{`+strings.Join(fields, ",")+`},3]`)
	}
	for _, text := range texts {
		if got, err := roundTrip(text); err != nil || got != text {
			t.Errorf("%s came back as %s, %v", brief(text), brief(got), err)
		}
	}
}

func TestOnlySpellingChanges(t *testing.T) {
	for text, want := range map[string]string{
		`1.50`: `1.5`, `1E3`: `1000.0`, `-0`: `-0.0`, `0e999`: `0.0`, `1e23`: `1e+23`,
		`"\ud83d\ude00\/"`: `"😀/"`, "{ \"a\" :\r\n1 }\n": `{"a":1}`,
	} {
		if got, err := roundTrip(text); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestWhatCannotBeKeptIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`18446744073709551616`:   "exactly",
		`-9223372036854775809`:   "exactly",
		`100000000000000000000`:  "exactly",
		`9007199254740993.0`:     "exactly",
		`0.12345678901234567891`: "exactly",
		`1e309`:                  "exactly",
		`1e-400`:                 "exactly",
		`4e-324`:                 "exactly",
		"0." + strings.Repeat("0", 10000) + "1e100001": "exactly",

		`{"a":{"b":1,"\u0062":2}}`:    `"b" is given twice`,
		"\"caf\xe9 noir\"":            "UTF-8",
		`"\ud83d and more"`:           "half of a character",
		`"\ud83d"`:                    "half of a character",
		`"\ude00"`:                    "half of a character",
		nested(protocol.MaxDepth + 1): "128 deep",
		`[1}`:                         "not valid JSON",
		`NaN`:                         "no NaN",
		`[1,]`:                        "comma too many",
		`{'a':1}`:                     "double quotes",
		`1 2`:                         "one value",
		` `:                           "no JSON value",
	} {
		t.Run(brief(text), func(t *testing.T) {
			_, err := FromJSON([]byte(text))
			wantError(t, err, want)
		})
	}
}

func TestDocumentsFromGo(t *testing.T) {
	for _, tc := range []struct {
		value           any
		want, wantError string
	}{
		{value: []byte{0xff, 0}, want: `"/wA="`},
		{value: time.Date(2024, 2, 29, 13, 0, 0, 5, time.FixedZone("", 3600)), want: `"2024-02-29T12:00:00.000000005Z"`},
		{value: []float64{math.NaN(), math.Inf(-1)}, want: `["NaN","-Infinity"]`},
		{value: float32(0.1), want: `0.1`},
		{value: map[int]bool{-7: true}, want: `{"-7":true}`},
		{value: map[bool]uint64{true: math.MaxUint64}, want: `{"true":18446744073709551615}`},
		{value: map[string]string{"name": "\xff"}, wantError: `"/name": a string that is not UTF-8`},
		{value: map[any]int{1: 1, "1": 2}, wantError: "duplicate"},
		{value: map[[1]int]int{{1}: 1}, wantError: "must be a string"},
		{value: msgpack.RawMessage{0xd4, 7, 0}, wantError: "extension"},
		{value: msgpack.RawMessage{0xdd, 0xff, 0xff, 0xff, 0xff}, wantError: "not well-formed"},
	} {
		doc, err := msgpack.Marshal(tc.value)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ToJSON(doc)
		if tc.wantError != "" {
			wantError(t, err, tc.wantError)
		} else if err != nil || string(got) != tc.want {
			t.Errorf("%v: got %s, %v; want %s", tc.value, got, err, tc.want)
		}
	}
}

// tokens lists a text's tokens as the standard library reads them, with numbers
// as exact fractions.
func tokens(t *testing.T, text []byte) (list []string) {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, utf8BOM)))
	dec.UseNumber()
	for {
		token, err := dec.Token()
		if err != nil {
			return append(list, err.Error())
		}
		if number, ok := token.(json.Number); ok {
			exact := new(big.Rat)
			if len(appendSignificant(nil, []byte(number))) > 0 { // zero may have any exponent
				exact.SetString(string(number))
			}
			token = exact
		}
		list = append(list, fmt.Sprintf("%T %v", token, token))
	}
}

func FuzzFromJSON(f *testing.F) {
	for _, text := range unchanged {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		doc, err := FromJSON(text)
		if err != nil {
			return
		}
		back, err := ToJSON(doc)
		if err != nil || fmt.Sprintf("%q", tokens(t, back)) != fmt.Sprintf("%q", tokens(t, text)) {
			t.Fatalf("%s came back as %s, %v", text, back, err)
		}
		if again, err := FromJSON(back); err != nil || !bytes.Equal(again, doc) {
			t.Fatalf("%s packs as %x, then as %x, %v", text, doc, again, err)
		}
	})
}

func FuzzToJSON(f *testing.F) {
	for _, value := range []any{time.Unix(1, 2), []byte{1}, map[int][]float32{1: {2}}, map[string]any{"a": nil, "b": -1.5}} {
		doc, err := msgpack.Marshal(value)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(doc)
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		if text, err := ToJSON(doc); err == nil && (!json.Valid(text) || bytes.Contains(text, []byte{'\n'})) {
			t.Fatalf("%x gave %q, which is not a line of JSON", doc, text)
		}
	})
}
