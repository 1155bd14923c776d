package transport

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/onehop-go/onehop/transport/codec"
)

// reframe reads frames until an error, and writes them out again.
func reframe(src io.Reader) (out []byte, buffered int) {
	r, w := frameReader{src: src}, codec.NewWriter()
	for {
		f, ok, err := r.next()
		if ok {
			appendFrame(w, f.kind, f.call, encoded(f.body))
		} else if err != nil || r.fill() != nil {
			return w.Buf, len(r.buf)
		}
	}
}

func TestFramesSurviveAnyChunking(t *testing.T) {
	w := codec.NewWriter()
	for i, size := range []int{0, 1, readSize - headerSize, readSize, 3 * readSize, 7} {
		appendFrame(w, FirstKind, uint32(i), encoded(bytes.Repeat([]byte{byte(i)}, size)))
	}
	for _, src := range []io.Reader{bytes.NewReader(w.Buf), iotest.OneByteReader(bytes.NewReader(w.Buf)), iotest.DataErrReader(bytes.NewReader(w.Buf))} {
		if got, _ := reframe(src); !bytes.Equal(got, w.Buf) {
			t.Errorf("%T: %d bytes of %d came through", src, len(got), len(w.Buf))
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 16, 0, 0, 0, 0, 0xc0})
	f.Add([]byte{3, 0xff, 0xff, 0xff, 16, 0, 0, 0, 0})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 16, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		out, buffered := reframe(bytes.NewReader(data))
		if !bytes.HasPrefix(data, out) {
			t.Error("the frames are not the input's")
		}
		if buffered > max(readSize, 4*len(data)) {
			t.Errorf("%d bytes of input took a buffer of %d", len(data), buffered)
		}
	})
}
