package backup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func loadFixture() fstest.MapFS {
	folder := fstest.MapFS{}
	for _, entry := range sure(os.ReadDir(fixture)) {
		folder[entry.Name()] = &fstest.MapFile{Data: sure(fs.ReadFile(os.DirFS(fixture), entry.Name()))}
	}
	return folder
}

func TestEveryChangeIsDetected(t *testing.T) {
	folder := loadFixture()
	sure(verify(t.Context(), folder))
	for name, file := range loadFixture() {
		wantRefusal := func(change string, at int) {
			if _, err := verify(t.Context(), folder); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrFormat) {
				t.Fatalf("%s, %s at byte %d: got %v", name, change, at, err)
			}
		}
		for i := range file.Data {
			folder[name].Data = file.Data[:i]
			wantRefusal("cut short", i)
			folder[name].Data = slices.Clone(file.Data)
			folder[name].Data[i] ^= 1 << (i % 8)
			wantRefusal("flipped", i)
		}
		folder[name].Data = append(slices.Clone(file.Data), '\n')
		wantRefusal("lengthened", len(file.Data))
		delete(folder, name)
		wantRefusal("missing", 0)
		folder[name] = file
	}
}

func TestACopyMadeAsTextIsNamed(t *testing.T) {
	folder := loadFixture()
	folder[manifestName].Data = bytes.ReplaceAll(folder[manifestName].Data, []byte("\n"), []byte("\r\n"))
	if _, err := verify(t.Context(), folder); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "CRLF") {
		t.Errorf("got %v", err)
	}
}

// oneTable returns a backup whose checksums are right for whatever its blocks hold.
func oneTable(rows int64, bodies ...[]byte) fstest.MapFS {
	var file bytes.Buffer
	w := newBlockWriter(&file)
	for _, body := range bodies {
		w.block.Buf = append(w.block.Buf, body...)
		must(w.flush())
	}
	w.Rows = rows
	m := manifest{Tables: []table{{Name: "default", File: w.tally}}}
	return fstest.MapFS{manifestName: {Data: sure(m.encode())}, rowsName(0): {Data: file.Bytes()}}
}

func encoded(r row) []byte {
	w := newBlockWriter(nil)
	must(w.add(r))
	return w.block.Buf[headerSize:]
}

func TestSoundBlocksInTheWrongPlaceOrWithBadRows(t *testing.T) {
	a, b := encoded(row{key: []byte("a")}), encoded(row{key: []byte("b")})
	swapped, foreign := oneTable(2, a, b), oneTable(2, a, b)
	sure(verify(t.Context(), swapped))
	file := swapped[rowsName(0)]
	file.Data = slices.Concat(file.Data[len(file.Data)/2:], file.Data[:len(file.Data)/2])
	foreign[rowsName(0)] = oneTable(2, b, a)[rowsName(0)]
	for name, folder := range map[string]fs.FS{
		"swapped": swapped, "from another backup": foreign,
		"half a row": oneTable(1, a[:len(a)-1]), "no document": oneTable(1, encoded(row{value: []byte{0xc1}, document: true})),
	} {
		if _, err := verify(t.Context(), folder); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzRows(f *testing.F) {
	f.Add(encoded(row{[]byte("k"), []byte("s"), []byte{0x80}, true, 1}), int64(1))
	f.Fuzz(func(t *testing.T, data []byte, rows int64) {
		folder := oneTable(rows, data) // as a block
		if _, err := verify(t.Context(), folder); err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("got %v", err)
		}
		folder[rowsName(0)].Data = data // and as the whole file
		if _, err := verify(t.Context(), folder); len(data) > 0 && !errors.Is(err, ErrDamaged) {
			t.Errorf("got %v for a file that is not the manifest's", err)
		}
	})
}

func FuzzManifest(f *testing.F) {
	folder := loadFixture()
	text := folder[manifestName].Data
	f.Add(text[:bytes.LastIndex(text, []byte(sumPrefix))])
	f.Fuzz(func(t *testing.T, text []byte) {
		folder[manifestName].Data = seal(text)
		if _, err := verify(t.Context(), folder); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrFormat) {
			t.Errorf("got %v", err)
		}
	})
}
