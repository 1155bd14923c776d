package jsonl

import (
	"bytes"
	"errors"
	"io"

	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	chunkSize = 64 << 10
	// longestEscape is the most text that one stored byte can take: \u0000.
	longestEscape = 6
)

var (
	utf8BOM = []byte("\xef\xbb\xbf")

	errUTF16 = errors.New("the text is UTF-16 or UTF-32; save it as UTF-8")
)

// A source feeds the JSON tokenizer. It counts lines, which the tokenizer does
// not, and stops it from buffering a token that could never fit in a document.
type source struct {
	r       io.Reader
	err     error // from r, kept until the chunk that came with it is used up
	started bool

	chunk   []byte
	base    int64 // offset of chunk[0] in the tokenizer's input
	given   int   // chunk[:given] went to the tokenizer
	counted int   // newlines covers all input before chunk[counted]

	newlines int
	pending  int // at least this many bytes are needed to store the token being read
}

// newSource reads r in chunks of about size bytes.
func newSource(r io.Reader, size int) *source {
	return &source{r: r, chunk: make([]byte, 0, max(size, len(utf8BOM)))}
}

func (s *source) Read(p []byte) (int, error) {
	for s.given == len(s.chunk) {
		if s.err != nil {
			return 0, s.err
		}
		s.refill()
	}
	if s.pending > protocol.MaxValue+chunkSize {
		return 0, errTooLarge
	}
	n := copy(p, s.chunk[s.given:])
	s.given += n
	escapes := bytes.Count(p[:n], []byte{'\\'})
	s.pending += max(n/longestEscape, n-escapes*(longestEscape-1))
	return n, nil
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
