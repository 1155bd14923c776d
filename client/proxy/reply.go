package proxy

import (
	"strconv"
	"strings"
	"unicode"
)

const (
	crlf    = "\r\n"
	okReply = "+OK" + crlf
)

// writer is a buffer, and the version of the protocol in which to append to it.
type writer struct {
	buf   []byte
	resp3 bool
}

func (w writer) null() []byte {
	if w.resp3 {
		return append(w.buf, "_"+crlf...)
	}
	return append(w.buf, "$-1"+crlf...)
}

// pairs starts a map, which RESP2 has to send as an array.
func (w writer) pairs(n int) []byte {
	if w.resp3 {
		return appendHeader(w.buf, '%', int64(n))
	}
	return appendArray(w.buf, 2*n)
}

func appendHeader(buf []byte, kind byte, n int64) []byte {
	return append(strconv.AppendInt(append(buf, kind), n, 10), crlf...)
}

func appendInt(buf []byte, n int64) []byte { return appendHeader(buf, ':', n) }
func appendArray(buf []byte, n int) []byte { return appendHeader(buf, '*', int64(n)) }

func appendBulk[T string | []byte](buf []byte, value T) []byte {
	buf = grow(appendHeader(buf, '$', int64(len(value))), len(value)+len(crlf))
	return append(append(buf, value...), crlf...)
}

// appendError blanks control characters: the text may quote the client's, and
// a line break would end the reply.
func appendError(buf []byte, text string) []byte {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return append(append(append(buf, '-'), text...), crlf...)
}
