package jsonl

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/vmihailenco/msgpack/v5"
)

// maxNumberText is ample for any float64 written out in full, and keeps
// exponents within what strconv reads faithfully.
const maxNumberText = 1024

// A normal float64 keeps any decimal of up to sureDigits digits.
const (
	sureDigits     = 15
	smallestNormal = 0x1p-1022
)

// packNumber encodes a JSON number, if that loses nothing of its value.
func packNumber(enc *msgpack.Encoder, text []byte) error {
	if isInteger(text) {
		if text[0] == '-' {
			if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
				return enc.EncodeInt(n)
			}
		} else if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return enc.EncodeUint(n)
		}
	} else if f, ok := exactFloat(text); ok {
		return enc.EncodeFloat64(f)
	}
	return fmt.Errorf("the number %s cannot be kept exactly in 64 bits; put it in quotes to keep it as a string", brief(string(text)))
}

// isInteger leaves out -0, whose sign only a float keeps.
func isInteger(text []byte) bool {
	for _, c := range text {
		if c == '.' || c == 'e' || c == 'E' {
			return false
		}
	}
	return string(text) != "-0"
}

// exactFloat returns the float64 that prints as the same decimal value as text.
func exactFloat(text []byte) (float64, bool) {
	if len(text) > maxNumberText {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return 0, false
	}
	if len(text) <= sureDigits && math.Abs(f) >= smallestNormal {
		return f, true
	}
	// Rounding never changes a number tenfold, so equal digits mean equal values.
	var printed, got, want [32]byte
	return f, bytes.Equal(
		appendSignificant(got[:0], strconv.AppendFloat(printed[:0], f, 'e', -1, 64)),
		appendSignificant(want[:0], text))
}

// appendSignificant appends a number's digits, less leading and trailing zeros.
func appendSignificant(dst, number []byte) []byte {
	for _, c := range number {
		if c == 'e' || c == 'E' {
			break
		}
		if '0' <= c && c <= '9' {
			dst = append(dst, c)
		}
	}
	return bytes.Trim(dst, "0")
}

// appendFloat writes 2 as 2.0, so that a float is still one when imported again.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.AppendQuote(dst, jsontext.Float(f).String())
	}
	start := len(dst)
	dst = jsontext.AppendFloat(dst, f, bits)
	if bytes.ContainsAny(dst[start:], ".e") {
		return dst
	}
	return append(dst, ".0"...)
}
