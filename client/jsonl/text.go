package jsonl

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// jsontext takes a string a byte at a time, up to three times over, which would
// be most of the cost of a large row. So the inside of a long string goes round
// it, through this file. Whatever may be a fault is left for jsontext to judge.

// plainPrefix counts the leading bytes that stand for themselves in a JSON string.
func plainPrefix(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		// Subtracting sets the high bit of the first byte that is a control, a quote or a backslash.
		w := binary.LittleEndian.Uint64(text[n:])
		quotes, backslashes := w^('"'*ones), w^('\\'*ones)
		if found := ((w - ' '*ones) | (quotes - ones) | (backslashes - ones)) &^ w & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// escapes has jsontext's spelling of each byte up to the backslash.
var escapes = func() (table ['\\' + 1]string) {
	for c := range table {
		quoted, _ := jsontext.AppendQuote(nil, []byte{byte(c)}) // fails only on invalid UTF-8
		table[c] = string(quoted[1 : len(quoted)-1])
	}
	return table
}()

// appendEscaped appends UTF-8 text as the inside of a JSON string.
func appendEscaped(dst, text []byte) []byte {
	for {
		n := plainPrefix(text)
		if dst = append(dst, text[:n]...); n == len(text) {
			return dst
		}
		dst, text = append(dst, escapes[text[n]]...), text[n+1:]
	}
}

// appendUnescaped decodes from the inside of a JSON string for as long as it is
// sure, and says how far it got. It stops before the closing quote, a fault, a
// surrogate, and a character that may be cut short.
func appendUnescaped(dst, text []byte) (_ []byte, n int) {
	out := dst
	for text = text[:runeStart(text, max(0, len(text)-1))]; ; {
		plain := plainPrefix(text[n:])
		out, n = append(out, text[n:n+plain]...), n+plain
		r, size := unescape(text[n:])
		if size == 0 {
			break
		}
		out, n = utf8.AppendRune(out, r), n+size
	}
	if !utf8.Valid(text[:n]) {
		return dst, 0
	}
	return out, n
}

// unescape returns the character that text starts by escaping, or a size of 0.
func unescape(text []byte) (r rune, size int) {
	if len(text) < 2 || text[0] != '\\' {
		return 0, 0
	}
	if text[1] == 'u' && len(text) >= longestEscape {
		var code [2]byte
		_, err := hex.Decode(code[:], text[2:longestEscape])
		if r = rune(binary.BigEndian.Uint16(code[:])); err == nil && utf8.ValidRune(r) {
			return r, longestEscape
		}
	} else if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	return 0, 0
}

// runeStart returns where the character that holds text[i] starts.
func runeStart(text []byte, i int) int {
	for i > 0 && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}
