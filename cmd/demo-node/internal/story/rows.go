package story

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/onehop-go/onehop/client/jsonl"
)

// Rows is the input of a demo, with a fingerprint of each row to check against.
type Rows struct {
	input    io.ReadSeeker
	keyField string
	keys     []string
	bytes    int64
	sums     map[string]xxh3.Uint128
}

// ReadRows reads input through once, so that a bad record shows before any
// node is started.
func ReadRows(input io.ReadSeeker, keyField string) (*Rows, error) {
	rows := &Rows{input: input, keyField: keyField, sums: make(map[string]xxh3.Uint128)}
	records := jsonl.NewReader(input, keyField)
	for {
		key, doc, err := records.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w; %v", err, jsonl.Imported{})
		}
		if _, seen := rows.sums[key]; !seen {
			rows.keys = append(rows.keys, key)
		}
		rows.sums[key] = xxh3.Hash128(doc)
		rows.bytes += int64(len(key) + len(doc))
	}
	if len(rows.keys) == 0 {
		return nil, errors.New("there are no records; give JSON objects, or leave out --input for generated orders")
	}
	_, err := input.Seek(0, io.SeekStart)
	return rows, err
}

// Orders makes up n orders.
func Orders(n int) (*Rows, error) {
	customers := []string{"Amara", "Björn", "Chloé", "Дарья", "Emeka", "فاطمة", "Gustavo", "陽菜"}
	goods := []string{"tea", "kettle", "mug", "honey", "strainer", "tray"}
	rng := rand.New(rand.NewPCG(1, 1))
	var text bytes.Buffer
	for i := range n {
		fmt.Fprintf(&text, `{"id":"order-%06d","customer":%q,"item":%q,"count":%d,"total":%d.%02d,"paid":%t}`+"\n",
			i+1, customers[rng.IntN(len(customers))], goods[rng.IntN(len(goods))], 1+rng.IntN(9), rng.IntN(200), rng.IntN(100), rng.IntN(10) > 0)
	}
	return ReadRows(bytes.NewReader(text.Bytes()), "id")
}

// matches reports whether doc is what the input has for key.
func (r *Rows) matches(key string, doc []byte) bool {
	sum, ok := r.sums[key]
	return ok && sum == xxh3.Hash128(doc)
}
