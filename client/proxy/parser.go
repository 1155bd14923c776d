package proxy

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	maxArgs    = 1 << 17
	maxCommand = 2 * protocol.MaxValue // bytes
	maxInline  = 64 << 10
	maxHeader  = 32 // bytes of a line that holds a length

	// The buffer grows only as bytes arrive, never on the word of a header.
	minBuffer  = 4 << 10
	busyBuffer = 64 << 10 // what it grows to if reads keep filling it
)

// protocolError is input after which the next command cannot be found.
type protocolError string

func (e protocolError) Error() string { return "Protocol error: " + string(e) }

// parser cuts a stream into commands. It keeps its place in a command that is
// incomplete, so the work is linear however the bytes arrive.
type parser struct {
	buf     []byte
	start   int    // of the current command in buf
	at      int    // bytes of it that are parsed
	missing int    // arguments still to come
	spans   []span // of those that have
	args    [][]byte
}

type span struct{ from, to int } // counted from the command's start

// fill reads once. It invalidates the arguments that next has returned.
func (p *parser) fill(r io.Reader) error {
	old := p.buf
	switch rest := old[p.start:]; {
	case len(rest) == cap(old), len(old) == cap(old) && cap(old) < busyBuffer:
		p.buf, p.args = append(grow(nil, min(max(minBuffer, 2*cap(old)), maxCommand+minBuffer)), rest...), nil
	case len(rest) < busyBuffer && cap(old) > maxIdleBuffer:
		p.buf, p.args = append(make([]byte, 0, busyBuffer), rest...), nil
		emptied(old)
	case p.start > 0:
		p.buf = old[:copy(old, rest)]
	}
	p.start = 0
	n, err := r.Read(p.buf[len(p.buf):min(cap(p.buf), len(p.buf)+maxIdleBuffer)])
	if p.buf = p.buf[:len(p.buf)+n]; n > 0 {
		return nil
	}
	return err
}

// pending returns the number of bytes that next has yet to return.
func (p *parser) pending() int { return len(p.buf) - p.start }

// next returns the arguments of the next command, which are valid until the
// next call, or nil if it has not arrived in full.
func (p *parser) next() ([][]byte, error) {
	for p.start < len(p.buf) {
		parse := p.inline
		if p.buf[p.start] == '*' {
			parse = p.array
		}
		p.args = p.args[:0]
		if whole, err := parse(p.buf[p.start:]); !whole {
			return nil, err
		}
		p.start, p.at = p.start+p.at, 0
		if len(p.args) > 0 { // an empty command gets no reply
			return p.args, nil
		}
	}
	return nil, nil
}

func (p *parser) array(in []byte) (whole bool, err error) {
	if p.at == 0 {
		n, size, ok := header(in)
		if !ok || n > maxArgs {
			return false, protocolError("invalid multibulk length")
		} else if size == 0 {
			return false, nil
		}
		p.at, p.missing, p.spans = size, int(max(0, n)), p.spans[:0]
	}
	for ; p.missing > 0; p.missing-- {
		if p.at == len(in) {
			return false, nil
		} else if in[p.at] != '$' {
			return false, protocolError(fmt.Sprintf("expected '$', got %+q", in[p.at]))
		}
		n, size, ok := header(in[p.at:])
		switch {
		case !ok || n < 0:
			return false, protocolError("invalid bulk length")
		case size == 0:
			return false, nil
		case n > int64(maxCommand-p.at-size):
			return false, protocolError("invalid bulk length: a command may have 32 MiB, and a value 16 MiB")
		}
		arg := span{p.at + size, p.at + size + int(n)}
		if len(in) < arg.to+len(crlf) {
			return false, nil
		} else if string(in[arg.to:][:len(crlf)]) != crlf {
			return false, protocolError("invalid CRLF in request")
		}
		p.spans, p.at = append(p.spans, arg), arg.to+len(crlf)
	}
	for _, arg := range p.spans {
		p.args = append(p.args, in[arg.from:arg.to])
	}
	return true, nil
}

// header reads a line such as "$5\r\n". Its size is 0 if it is incomplete.
func header(in []byte) (n int64, size int, ok bool) {
	end := bytes.IndexByte(in[:min(len(in), maxHeader)], '\n')
	if end < 0 {
		return 0, 0, len(in) < maxHeader
	}
	if in[end-1] != '\r' {
		return 0, 0, false
	}
	n, ok = integer(in[1 : end-1])
	return n, end + 1, ok
}

// integer accepts only the one way in which Redis itself would write the number.
func integer(text []byte) (int64, bool) {
	digits := bytes.TrimPrefix(text, []byte("-"))
	if len(digits) == 0 || len(text) > maxHeader || digits[0] == '+' || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}

// inline reads a command as a person types it: words on a line.
func (p *parser) inline(in []byte) (whole bool, err error) {
	end := bytes.IndexByte(in[p.at:min(len(in), maxInline)], '\n')
	if end < 0 {
		if p.at = len(in); p.at >= maxInline {
			return false, protocolError("too big inline request")
		}
		return false, nil
	}
	p.at += end + 1
	for line := in[:p.at]; ; {
		if line = bytes.TrimLeft(line, blanks); len(line) == 0 {
			return true, nil
		}
		var word []byte
		if word, line, whole = cutWord(line); !whole {
			return false, protocolError("unbalanced quotes in request")
		}
		p.args = append(p.args, word)
	}
}

const blanks = " \t\r\n\v\f"

// cutWord takes the first word off a line that ends in a newline, and unquotes it in place.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	i := bytes.IndexAny(line, " \t\r\n\"'")
	word, quote := line[:i], line[i]
	if quote != '"' && quote != '\'' {
		return word, line[i:], true
	}
	for rest = line[i+1:]; len(rest) > 1; {
		c, size := rest[0], 1
		switch {
		case c == quote:
			return word, rest[1:], bytes.ContainsAny(rest[1:2], blanks)
		case c == '\\' && quote == '"':
			c, size = unescape(rest)
		case c == '\\' && rest[1] == quote:
			c, size = quote, 2
		}
		word, rest = append(word, c), rest[size:]
	}
	return nil, nil, false
}

// unescape reads a backslash and what it applies to.
func unescape(text []byte) (c byte, size int) {
	if len(text) >= 4 && text[1] == 'x' {
		if n, err := strconv.ParseUint(string(text[2:4]), 16, 8); err == nil {
			return byte(n), 4
		}
	}
	if i := bytes.IndexByte([]byte("nrtba"), text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
