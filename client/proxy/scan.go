package proxy

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/onehop-go/onehop/client"
)

const (
	defaultScanCount = 10
	maxPattern       = 1 << 10 // bytes; a match can cost its length times the key's
)

// scan is a SCAN command.
type scan struct {
	cursor    uint64
	count     int
	pattern   string
	otherType bool // every row is a string, so nothing matches
}

func (r request) planScan() {
	cursor, err := strconv.ParseUint(r.key(), 10, 64)
	if err != nil {
		r.fail("ERR invalid cursor")
		return
	}
	s := &scan{cursor: cursor, count: defaultScanCount, pattern: "*"}
	for option := range slices.Chunk(r.args[2:], 2) {
		if problem := s.set(option); problem != "" {
			r.fail(problem)
			return
		}
	}
	r.scan = s
}

func (s *scan) set(option [][]byte) (problem string) {
	switch {
	case len(option) < 2:
		return syntaxError
	case is(option[0], "match") && len(option[1]) > maxPattern:
		return "ERR the pattern is longer than 1 KiB"
	case is(option[0], "match"):
		s.pattern = string(option[1])
	case is(option[0], "type"):
		s.otherType = !is(option[1], "string")
	case is(option[0], "count"):
		n, ok := integer(option[1])
		if !ok {
			return notInteger
		} else if n < 1 {
			return syntaxError
		}
		s.count = int(min(n, math.MaxInt32))
	default:
		return syntaxError
	}
	return ""
}

func (s *scan) run(ctx context.Context, c *client.Client, out []byte) []byte {
	keys, next, err := c.ScanKeys(ctx, s.cursor, s.count)
	if err != nil {
		return appendError(out, explain(err))
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return s.otherType || !match(s.pattern, key) })
	out = appendArray(appendBulk(appendArray(out, 2), strconv.FormatUint(next, 10)), len(keys))
	for _, key := range keys {
		out = appendBulk(out, key)
	}
	return out
}

// match applies a Redis glob to bytes. Unlike in path.Match, a slash is not
// special and no pattern is malformed. Only the latest star is ever retried.
func match(pattern, text string) bool {
	var afterStar, starText string
	for starred := false; text != ""; {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			starred, afterStar, starText = true, pattern, text
		} else if rest, ok := matchByte(pattern, text[0]); ok {
			pattern, text = rest, text[1:]
		} else if starred {
			starText = starText[1:]
			pattern, text = afterStar, starText
		} else {
			return false
		}
	}
	for pattern != "" && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return pattern == ""
}

// matchByte applies the first element of a pattern, and returns the others.
func matchByte(pattern string, c byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	case pattern[0] != '[':
		return pattern[1:], pattern[0] == c
	}
	rest = pattern[1:]
	negated := rest != "" && rest[0] == '^'
	if negated {
		rest = rest[1:]
	}
	for rest != "" && rest[0] != ']' {
		low, high, size := rest[0], rest[0], 1
		if rest[0] == '\\' && len(rest) > 1 {
			low, high, size = rest[1], rest[1], 2
		} else if len(rest) > 2 && rest[1] == '-' {
			low, high, size = min(rest[0], rest[2]), max(rest[0], rest[2]), 3
		}
		ok, rest = ok || low <= c && c <= high, rest[size:]
	}
	return rest[min(1, len(rest)):], ok != negated
}
