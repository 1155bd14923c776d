package plan

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxKeysFile = 256 << 20 // it is all held in memory, several times over
	maxKey      = 4 << 10   // as in a cluster
	maxAmount   = 1 << 53   // where floats stop being exact
)

// What a column may hold.
const (
	keyColumn      = "key"
	bytesColumn    = "bytes"
	requestsColumn = "requests"
	skippedColumn  = "skip"
)

var headings = map[string]string{
	"key": keyColumn, "keys": keyColumn,
	"bytes": bytesColumn, "size": bytesColumn, "sizes": bytesColumn,
	"requests": requestsColumn, "count": requestsColumn, "hits": requestsColumn,
}

var (
	quoted        = regexp.MustCompile(`"[^"]*"`)
	separatorLine = regexp.MustCompile(`^sep=[\t;,]\n`) // for Excel
	plainNumber   = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)
	maybeThousand = regexp.MustCompile(`^[1-9][0-9]{0,2}\.[0-9]{3}$`)
	spacedColumns = regexp.MustCompile(`(?i)^[0-9]+ +\S+$|^\S+( +[0-9]+)+$|^key +\w+`)
)

// Format says how to read a file of keys.
type Format struct {
	// Columns names each column: "key", "bytes", "requests" or "skip". Without
	// it, a file of more than one column needs a header. With "key" alone, each
	// whole line is a key.
	Columns []string
	// Integers refuses keys that are not whole numbers.
	Integers bool
}

// Validate reports what is wrong with the columns.
func (f Format) Validate() error {
	for i, c := range f.Columns {
		if c != skippedColumn && (headings[c] != c || c == "" || slices.Contains(f.Columns[:i], c)) {
			return fmt.Errorf("plan: the column %.64q is unknown or given twice; use key, bytes, requests and skip", c)
		}
	}
	if len(f.Columns) > 0 && !slices.Contains(f.Columns, keyColumn) {
		return errors.New("plan: no column is the key; name one, as in key,bytes")
	}
	return nil
}

// ReadKeys reads a key from each line, or a table separated by commas, tabs or
// semicolons. A key's lines add up; where no column has a load, each repeated
// line counts as a request. The notes say what it decided about the file.
func ReadKeys(in io.Reader, f Format) (keys []Key, notes []string, err error) {
	if err := f.Validate(); err != nil {
		return nil, nil, err
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxKeysFile+1))
	if err != nil {
		return nil, nil, err
	}
	if len(data) > maxKeysFile {
		return nil, nil, fmt.Errorf("the keys take more than %d MiB; use a sample of them", maxKeysFile>>20)
	}
	r := keyReader{Format: f, index: map[string]int{}}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if err := r.eachRecord(text, r.record); err != nil {
		return nil, nil, err
	}
	if len(r.keys) == 0 {
		return nil, nil, errors.New("there are no keys in it; give one on each line")
	}
	r.finish()
	return r.keys, r.notes, nil
}

type keyReader struct {
	Format
	firstLine int // 0 until a line that is not blank
	keys      []Key
	index     map[string]int
	lines     []int // how many each key has
	notes     []string
}

// eachRecord visits the cells of every line that has any text.
func (r *keyReader) eachRecord(text string, visit func(line int, cells []string) error) error {
	each := func(line int, cells []string) error {
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			return nil
		}
		if err := visit(line, cells); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		return nil
	}
	if len(r.Columns) == 1 {
		for i, line := range strings.Split(text, "\n") {
			if err := each(i+1, []string{line}); err != nil {
				return err
			}
		}
		return nil
	}

	table := csv.NewReader(strings.NewReader(separatorLine.ReplaceAllString(text, "\n")))
	table.Comma, table.FieldsPerRecord = separator(text), -1
	table.TrimLeadingSpace = table.Comma != '\t'
	for {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if failure, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf(`line %d: %w; write the file as CSV, or use --columns key if each whole line is a key`, failure.StartLine, failure.Err)
		}
		line, _ := table.FieldPos(0)
		if err := each(line, cells); err != nil {
			return err
		}
	}
}

// separator goes by the first line that has one.
func separator(text string) rune {
	for line := range strings.Lines(text) {
		if !strings.ContainsAny(strings.TrimSpace(line), "\t;,") {
			continue
		}
		line = quoted.ReplaceAllString(line, "")
		for _, c := range "\t;," {
			if strings.ContainsRune(line, c) {
				return c
			}
		}
	}
	return ','
}

func (r *keyReader) record(line int, cells []string) error {
	for len(cells) > max(len(r.Columns), 1) && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	if r.firstLine == 0 {
		r.firstLine = line
		if isHeader, err := r.header(cells); err != nil || isHeader {
			r.notes = append(r.notes, fmt.Sprintf("line %d is the header; the columns are read as %s", line, strings.Join(r.Columns, ",")))
			return err
		}
	}
	if len(cells) != len(r.Columns) {
		return fmt.Errorf("the number of columns is %d, but %d from line %d on; remove any title, quote keys that hold a separator, or use --columns key if each whole line is a key",
			len(cells), len(r.Columns), r.firstLine)
	}
	var k Key
	for i, cell := range cells {
		if err := r.read(&k, r.Columns[i], cell); err != nil {
			return err
		}
	}
	i, seen := r.index[k.Name]
	if !seen {
		i, r.index[k.Name] = len(r.keys), len(r.keys)
		r.keys, r.lines = append(r.keys, Key{Name: k.Name}), append(r.lines, 0)
	}
	r.lines[i]++
	r.keys[i].Requests += k.Requests
	if r.keys[i].Bytes += k.Bytes; r.keys[i].Bytes > maxAmount {
		return fmt.Errorf("the sizes of %.64q add up to more than 2^53; use a larger unit", k.Name)
	}
	return nil
}

// header settles the columns, and reports whether the first line names them.
func (r *keyReader) header(cells []string) (bool, error) {
	columns, named := make([]string, len(cells)), false
	for i, cell := range cells {
		columns[i] = headings[strings.ToLower(cell)]
		named = named || columns[i] != ""
	}
	hasNumber := slices.ContainsFunc(cells, func(cell string) bool { return cell != "" && '0' <= cell[0] && cell[0] <= '9' })
	switch {
	case len(r.Columns) > 0:
		return !hasNumber && (named || r.hasLoads() && len(cells) == len(r.Columns)), nil
	case len(cells) == 1 && spacedColumns.MatchString(cells[0]):
		return false, fmt.Errorf("%.64q may be one key or columns; separate columns by commas under a header such as key,bytes, or use --columns key", cells[0])
	case len(cells) == 1:
		r.Columns = []string{keyColumn}
		return columns[0] == keyColumn, nil
	case !named || hasNumber:
		return false, fmt.Errorf("%.64q is %d columns, and no header says what they hold; add one such as key,bytes or key,requests, or name them with --columns", strings.Join(cells, ","), len(cells))
	}

	for i, cell := range cells {
		if cell == "" {
			columns[i] = skippedColumn
		}
	}
	unknown := slices.Index(columns, "")
	if !slices.Contains(columns, keyColumn) && unknown >= 0 && !slices.Contains(columns[unknown+1:], "") {
		columns[unknown] = keyColumn
	}
	for i, c := range columns {
		if c == "" {
			columns[i] = skippedColumn
		}
	}
	if r.Columns = columns; r.Validate() != nil {
		return false, fmt.Errorf("the header %.64q does not name one key, and at most one size and request count; rename them to key, bytes and requests, or use --columns", strings.Join(cells, ","))
	}
	return true, nil
}

func (r *keyReader) hasLoads() bool {
	return slices.Contains(r.Columns, bytesColumn) || slices.Contains(r.Columns, requestsColumn)
}

func (r *keyReader) read(k *Key, column, cell string) (err error) {
	switch column {
	case keyColumn:
		if cell == "" {
			return errors.New("the key is empty; fill it in, or remove the line")
		}
		if k.Name = cell; len(cell) > maxKey {
			return fmt.Errorf("the key is %d bytes long; use at most %d", len(cell), maxKey)
		}
		if r.Integers {
			_, err = parseInteger(cell)
		}
	case bytesColumn:
		var size float64
		size, err = parseAmount(column, cell)
		k.Bytes = int64(math.Round(size))
	case requestsColumn:
		k.Requests, err = parseAmount(column, cell)
	}
	return err
}

func parseAmount(column, cell string) (float64, error) {
	if maybeThousand.MatchString(cell) {
		return 0, fmt.Errorf("%s: %q may be a fraction or thousands; write %s0 or %s", column, cell, cell, strings.ReplaceAll(cell, ".", ""))
	}
	n, err := strconv.ParseFloat(cell, 64)
	if err != nil || !plainNumber.MatchString(cell) || n > maxAmount {
		return 0, fmt.Errorf("%s: %.64q is not a plain number up to 2^53; write it like 1500, with no sign, unit or thousands separator", column, cell)
	}
	return n, nil
}

// finish looks for a row of totals, and accounts for keys that had several lines.
func (r *keyReader) finish() {
	var sum Key
	others, last := r.keys[:len(r.keys)-1], r.keys[len(r.keys)-1]
	for _, k := range others {
		sum.Bytes, sum.Requests = sum.Bytes+k.Bytes, sum.Requests+k.Requests
	}
	if len(others) > 1 && sum != (Key{}) && sum.Bytes == last.Bytes && sum.Requests == last.Requests {
		r.notes = append(r.notes, fmt.Sprintf("the last key, %.64q, is the sum of the others; remove it if it is a total", last.Name))
	}
	if slices.Max(r.lines) == 1 {
		return
	}
	if r.hasLoads() {
		r.notes = append(r.notes, "some keys are on several lines, which are added up")
		return
	}
	r.notes = append(r.notes, "some keys are on several lines, so each line counts as a request")
	for i, n := range r.lines {
		r.keys[i].Requests = float64(n)
	}
}
