package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/onehop-go/onehop/ring"
)

// Format is the format of the backups that this version writes, and the newest that it reads.
const Format = 1

// The manifest is a line with the format, JSON, and a line with the checksum of
// both. It is written last, so a folder without one holds an unfinished backup.
const (
	manifestName = "MANIFEST"
	formatPrefix = "onehop backup format "
	sumPrefix    = "sha256 "
)

// Info describes a backup.
type Info struct {
	Began, Ended    time.Time // by the cluster's time
	Tables, Indexes int
	Rows            int64
	Bytes           int64 // of the files of rows
}

type manifest struct {
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
	Tables []table   `json:"tables"`
}

// table is a table's definition, and what its file of rows must hold.
type table struct {
	Name       string        `json:"name"`
	Ring       uint16        `json:"ring"` // tables with the same one are co-located
	Strategy   ring.Strategy `json:"strategy"`
	Replicas   int           `json:"replicas"`
	Partitions int           `json:"partitions,omitempty"`
	SplitSize  int64         `json:"split_size,omitempty"`
	Cache      bool          `json:"cache,omitempty"`
	CutKeys    [][]byte      `json:"cut_keys,omitempty"`   // pinned, on a range table
	CutHashes  []uint64      `json:"cut_hashes,omitempty"` // pinned, on a dynamic table
	Indexes    []index       `json:"indexes,omitempty"`
	File       tally         `json:"file"`
}

type index struct {
	Name   string `json:"name"`
	Field  string `json:"field"`
	Global bool   `json:"global,omitempty"`
	Async  bool   `json:"async,omitempty"`
}

func (x index) spec(table string) ring.IndexSpec {
	return ring.IndexSpec{Table: table, Name: x.Name, Field: x.Field, Global: x.Global, Async: x.Async}
}

func (m *manifest) info() Info {
	info := Info{Began: m.Began, Ended: m.Ended, Tables: len(m.Tables)}
	for _, t := range m.Tables {
		info.Indexes += len(t.Indexes)
		info.Rows += t.File.Rows
		info.Bytes += t.File.Bytes
	}
	return info
}

func (m *manifest) encode() ([]byte, error) {
	body, err := json.MarshalIndent(m, "", "  ")
	return seal(fmt.Appendf(nil, "%s%d\n%s\n", formatPrefix, Format, body)), err
}

func seal(text []byte) []byte {
	return fmt.Appendf(slices.Clip(text), "%s%x\n", sumPrefix, sha256.Sum256(text))
}

func readManifest(folder fs.FS) (*manifest, error) {
	data, err := fs.ReadFile(folder, manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged("it has no %s, which is written last", manifestName)
	} else if err != nil {
		return nil, err
	}
	if bytes.Contains(data, []byte("\r\n")) {
		return nil, damaged("%s has CRLF line ends, as when Git or FTP has copied it as text", manifestName)
	}
	// The format comes first, since a later one may be summed in another way.
	first, _, _ := bytes.Cut(data, []byte("\n"))
	number, ours := bytes.CutPrefix(first, []byte(formatPrefix))
	version, err := strconv.Atoi(string(number))
	if ours && version > Format {
		return nil, fmt.Errorf("%w: it has format %d and this onehop reads up to format %d; use the newer onehop that wrote it", ErrFormat, version, Format)
	}
	end := bytes.LastIndex(data, []byte(sumPrefix))
	if !ours || err != nil || version < 1 || end < len(first) || !bytes.Equal(data, seal(data[:end])) {
		return nil, damaged("%s does not match its checksum", manifestName)
	}
	m := new(manifest)
	if err = json.Unmarshal(data[len(first):end], m); err == nil {
		err = m.validate()
	}
	if err != nil {
		return nil, damaged("%s: %v", manifestName, err)
	}
	return m, nil
}

// validate finds now what a cluster would refuse halfway through a restore.
func (m *manifest) validate() error {
	named := map[string]bool{}
	for _, t := range m.Tables {
		if named[t.Name] {
			return fmt.Errorf("table %q is listed twice", t.Name)
		}
		named[t.Name] = true
		if err := t.spec().Validate(); err != nil {
			return err
		}
		for _, x := range t.Indexes {
			if err := x.spec(t.Name).Validate(); err != nil {
				return err
			}
		}
	}
	return nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; use another copy, or take the backup again", ErrDamaged, fmt.Sprintf(format, args...))
}
