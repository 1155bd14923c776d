package jsonl

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vmihailenco/msgpack/v5"
)

// oddities is what may be found inside a JSON string, sound or not.
var oddities = []string{
	"", "é", "日本", "😀", "\ufffd", "\x7f <&>", `\"\\\/\b\f\n\r\t`, `\\u0041`, `\u0000\u00E9\uffff`, `\ud83d\ude00`,
	`"`, `\`, `\x`, `\u12`, `\u+123`, `\ud83d`, `\ude00`, `\ud83d\u0041`, "\n", "\x00", "\x1f", "\xff", "\x80\x80\x80\x80", "\xe6\x97", "\xed\xa0\x80",
}

// readsAsTheLibrary reads a string in chunks of a size, and wants what jsontext alone makes of it.
func readsAsTheLibrary(t *testing.T, inside string, size int) {
	t.Helper()
	quoted := `"x` + inside + `"` // a zero after the quote would be taken for UTF-16
	value, wantErr := jsontext.NewDecoder(bytes.NewBufferString(quoted)).ReadValue()
	p := newPacker(newSource(strings.NewReader(quoted), size))
	err := p.value(0)
	if err != nil || wantErr != nil {
		// The rest of a message quotes as much of the text as has arrived.
		kind := func(err error) string { return fmt.Sprintf("%.30v", explain(err)) }
		if err == nil || wantErr == nil || kind(err) != kind(wantErr) {
			t.Fatalf("%q in chunks of %d: got error %v, want %v", inside, size, err, wantErr)
		}
		return
	}
	var got string
	want, _ := jsontext.AppendUnquote(nil, value)
	if err := msgpack.Unmarshal(p.doc.Bytes(), &got); err != nil || got != string(want) {
		t.Fatalf("%q in chunks of %d: got %q, %v", inside, size, got, err)
	}
}

func TestLongStringsAreReadAsShortOnesAre(t *testing.T) {
	for _, odd := range oddities {
		for at := range 300 {
			for _, size := range []int{101, chunkSize} {
				readsAsTheLibrary(t, strings.Repeat("x", at)+odd+strings.Repeat("yü", 40)+odd, size)
			}
		}
	}
}

func FuzzLongString(f *testing.F) {
	for _, odd := range oddities {
		f.Add(odd+"and so on", uint8(70), uint8(200))
	}
	f.Fuzz(func(t *testing.T, text string, at, size uint8) {
		readsAsTheLibrary(t, strings.Repeat("x", int(at))+strings.Repeat(text, 3), int(size))
		if want, err := jsontext.AppendQuote(nil, text); err == nil && `"`+string(appendEscaped(nil, []byte(text)))+`"` != string(want) {
			t.Fatalf("%q is not written as %s", text, want)
		}
	})
}

func TestMostOfALongStringGoesRoundTheTokenizer(t *testing.T) {
	for _, part := range []string{"x", "語", `a line of \"caf\u00e9\" prose\n`} {
		record := `{"id":1,"text":"` + strings.Repeat(part, 4096/len(part)) + "\"}\n"
		records := NewReader(strings.NewReader(strings.Repeat(record, 100)+"{}"), "id")
		var err error
		for err == nil {
			_, _, err = records.Next()
		}
		wantError(t, err, "line 101 (record 101)")
		if seen := records.p.in.InputOffset(); seen > int64(100*len(record)/2) {
			t.Errorf("%s: the tokenizer saw %d bytes of %d", part, seen, 100*len(record))
		}
	}
}

func TestLongNamesAreComparedWhole(t *testing.T) {
	long := strings.Repeat("n", 3*longString)
	if _, err := roundTrip(`{"` + long + `a` + long + `":1,"` + long + `b` + long + `":2}`); err != nil {
		t.Error(err)
	}
	_, err := FromJSON([]byte(`{"` + long + `":1,"` + long + `":2}`))
	wantError(t, err, "given twice")

	name, _ := msgpack.Marshal(long)
	_, err = ToJSON(bytes.Join([][]byte{{0x82}, name, {1}, name, {2}}, nil))
	wantError(t, err, "duplicate")
}

func TestLongValuesAreWrittenInTheirPlaces(t *testing.T) {
	var ascii []byte
	for c := range byte(utf8.RuneSelf) {
		ascii = append(ascii, c)
	}
	text := string(ascii) + "日本語"
	quoted, _ := jsontext.AppendQuote(nil, text)
	inBase64 := `"` + base64.StdEncoding.EncodeToString(ascii) + `"`
	u := newUnpacker()
	for want, value := range map[string]any{
		string(quoted): text,
		inBase64:       ascii,
		fmt.Sprintf(`[%s,"",{%[1]s:%s},%[1]s]`, quoted, inBase64): []any{text, "", map[string][]byte{text: ascii}, text},
	} {
		doc, _ := msgpack.Marshal(value)
		if got, err := u.line(doc); err != nil || string(got) != want+"\n" {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	doc, _ := msgpack.Marshal(map[string][]string{"a": {text, text + "\xff"}})
	_, err := u.line(doc)
	wantError(t, err, `"/a/0": a string that is not UTF-8`)
}
