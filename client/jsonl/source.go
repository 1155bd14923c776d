package jsonl

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	chunkSize = 64 << 10
	// longestEscape is the most text that one stored byte can take: \u0000.
	longestEscape = 6

	// After a long string the tokenizer gets little at a time, so that it has to
	// ask for more early in the next.
	longString   = 512
	firstPortion = 64
)

var (
	utf8BOM = []byte("\xef\xbb\xbf")

	errUTF16 = errors.New("the text is UTF-16 or UTF-32; save it as UTF-8")
)

// A source feeds the JSON tokenizer. It counts lines, which the tokenizer does
// not, and stops it from buffering a token that could never fit in a document.
// It also keeps most of a long string from it; see [source.withhold].
type source struct {
	r       io.Reader
	err     error // from r, kept until the chunk that came with it is used up
	started bool

	chunk   []byte
	base    int64 // from an index in chunk[given:] to its offset in the tokenizer's input
	given   int   // chunk[:given] is used up
	counted int   // newlines covers all input before chunk[counted]

	newlines int
	pending  int // at least this many bytes are needed to store the token being read

	portion  int    // the most that the next read gives
	inValue  bool   // the tokenizer is reading a string that is no field's name
	withheld []byte // of that string, decoded
	gaps     []gap
}

// A gap is where the tokenizer's input lacks some of what was withheld.
type gap struct {
	offset   int64
	from, to int
}

// newSource reads r in chunks of about size bytes.
func newSource(r io.Reader, size int) *source {
	return &source{r: r, portion: firstPortion, chunk: make([]byte, 0, max(size, len(utf8BOM)))}
}

func (s *source) Read(p []byte) (int, error) {
	if s.inValue {
		s.withhold()
	}
	for s.given == len(s.chunk) {
		if s.err != nil {
			return 0, s.err
		}
		s.refill()
	}
	if s.pending > protocol.MaxValue+chunkSize {
		return 0, errTooLarge
	}
	rest := s.chunk[s.given:]
	if n := min(len(p), s.portion); n < len(rest) { // end where withhold can start
		rest = rest[:max(1, runeStart(rest, n))]
	}
	n := copy(p, rest)
	s.portion = min(2*s.portion, chunkSize)
	s.given += n
	backslashes := bytes.Count(p[:n], []byte{'\\'})
	s.pending += max(n/longestEscape, n-backslashes*(longestEscape-1))
	return n, nil
}

// withhold decodes what it can of the string that the tokenizer wants more of.
// That has to start between two characters, and not within an escape.
func (s *source) withhold() {
	if s.given < longestEscape {
		return
	}
	before := s.chunk[s.given-longestEscape : s.given]
	if r, _ := utf8.DecodeLastRune(before); r == utf8.RuneError || r == '\\' || bytes.Contains(before, []byte(`\u`)) {
		return
	}
	text, n := appendUnescaped(s.withheld, s.chunk[s.given:])
	if n == 0 {
		return
	}
	s.gaps = append(s.gaps, gap{s.base + int64(s.given), len(s.withheld), len(text)})
	s.pending += len(text) - len(s.withheld)
	s.withheld, s.given, s.base = text, s.given+n, s.base-int64(n)
	if n >= longString {
		s.portion = firstPortion
	}
}

func (s *source) refill() {
	s.base += int64(len(s.chunk))
	s.newlines += bytes.Count(s.chunk[s.counted:], []byte{'\n'})
	s.given, s.counted = 0, 0
	if !s.started {
		s.start()
		return
	}
	var n int
	n, s.err = s.r.Read(s.chunk[:cap(s.chunk)])
	s.chunk = s.chunk[:n]
}

// start reads the first chunk, whose first bytes tell the encoding.
func (s *source) start() {
	s.started = true
	head, err := io.ReadAll(io.LimitReader(s.r, int64(len(utf8BOM))))
	if s.err = err; err == nil && len(head) < len(utf8BOM) {
		s.err = io.EOF
	}
	switch {
	case isWide(head):
		s.err = errUTF16
	case !bytes.Equal(head, utf8BOM):
		s.chunk = append(s.chunk, head...)
	}
}

// isWide reports whether head is a UTF-16 byte order mark, or an ASCII
// character padded with a zero.
func isWide(head []byte) bool {
	return len(head) >= 2 && (head[0] == 0 || head[1] == 0 ||
		string(head[:2]) == "\xff\xfe" || string(head[:2]) == "\xfe\xff")
}

// lineAt returns the line of an offset in the newest token. The chunk at hand
// is enough for that, as no token holds a line break.
func (s *source) lineAt(offset int64) int {
	if end := int(min(offset-s.base, int64(len(s.chunk)))); end > s.counted {
		s.newlines += bytes.Count(s.chunk[s.counted:end], []byte{'\n'})
		s.counted = end
	}
	return s.newlines + 1
}
