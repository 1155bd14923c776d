package plan

import (
	"slices"
	"strings"
	"testing"
)

var readable = []struct {
	text, columns string
	want          []Key
}{
	{"a\nb c\n", "", named("a", "b c")},
	{"\ufeffKey\r\n\r\na\r\n \r\nb", "", named("a", "b")},
	{"\xff\xfea\x00\n\x00b\x00", "", named("a", "b")},
	{"a\nb\na\n", "", []Key{{"a", 0, 2}, {"b", 0, 1}}},
	{"key,bytes,requests\n\"a,1\", 10,2.5\n,,\nb,20,0,\n", "", []Key{{"a,1", 10, 2.5}, {"b", 20, 0}}},
	{"Count;Customer\n3;a,b\n4;a,b\n", "", []Key{{"a,b", 0, 7}}},
	{"sep=;\r\nkey;size\r\na,b;5\r\n", "", []Key{{"a,b", 5, 0}}},
	{"city\tkey\tsize\nOslo\ta\t5\n", "", []Key{{"a", 5, 0}}},
	{"a,\"1\nb 2\n", "key", named("a,\"1", "b 2")},
	{"x,a,1\n", "skip,key,requests", []Key{{"a", 0, 1}}},
	{"customer,total\na,1\n", "key,bytes", []Key{{"a", 1, 0}}},
}

func read(text, columns string) ([]Key, error) {
	keys, _, err := ReadKeys(strings.NewReader(text), Format{Columns: strings.FieldsFunc(columns, func(r rune) bool { return r == ',' })})
	return keys, err
}

func TestReadKeys(t *testing.T) {
	for _, tc := range readable {
		if got, err := read(tc.text, tc.columns); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%q: got %v, %v; want %v", tc.text, got, err, tc.want)
		}
	}
}

func TestUnclearFilesNameTheLine(t *testing.T) {
	for _, tc := range []struct{ text, columns, want string }{
		{"\n\n", "", "no keys"},
		{"key,bytes\n", "", "no keys"},
		{"\na,10\n", "", `line 2: "a,10" is 2 columns, and no header`},
		{"a 10\n", "", `line 1: "a 10" may be one key or columns`},
		{"My keys\nkey,bytes\na,1\n", "", "line 2: the number of columns is 2"},
		{"key,bytes\na,1,500\n", "", "line 2: the number of columns is 3"},
		{"key;bytes\na;1.500\n", "", `line 2: bytes: "1.500" may be a fraction or thousands`},
		{"key,hits\n\na,-1\n", "", `line 3: requests: "-1" is not`},
		{"key,size\na,4 KiB\n", "", `line 2: bytes: "4 KiB" is not`},
		{"key,size\n,4\n", "", "line 2: the key is empty"},
		{"key,size,bytes\na,1,1\n", "", "line 1: the header"},
		{"id,name,size\n1,a,1\n", "", "line 1: the header"},
		{"a\n\"b\n", "", "line 2: "},
		{"a\n", "key,weight", `"weight" is unknown`},
		{"a\n", "bytes", "no column is the key"},
	} {
		if _, err := read(tc.text, tc.columns); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: got %v, want an error with %q", tc.text, err, tc.want)
		}
	}
}

func TestRowOfTotalsIsNoted(t *testing.T) {
	_, notes, err := ReadKeys(strings.NewReader("key,bytes\na,1.2E+03\nb,5\nTotal,1205\n"), Format{})
	if err != nil || len(notes) != 2 || !strings.Contains(notes[1], `"Total", is the sum`) {
		t.Errorf("got %q, %v", notes, err)
	}
}

func FuzzReadKeys(f *testing.F) {
	for _, tc := range readable {
		f.Add(tc.text, tc.columns)
	}
	f.Fuzz(func(t *testing.T, text, columns string) {
		keys, err := read(text, columns)
		if err != nil {
			return
		}
		if err := checkKeys(keys); err != nil || len(keys) == 0 {
			t.Errorf("it read %v, which Compare refuses: %v", keys, err)
		}
	})
}
