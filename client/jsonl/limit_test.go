//go:build !race

// These tests use one goroutine and tens of megabytes, which the race detector
// makes a hundred times slower.

package jsonl

import (
	"io"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/transport/protocol"
)

func TestSizeLimitIsOnTheStoredForm(t *testing.T) {
	const fits = protocol.MaxValue - 5 // less a string's header
	if doc, err := FromJSON([]byte(`"` + strings.Repeat(`\n`, 1<<20) + strings.Repeat("x", fits-1<<20) + `"`)); len(doc) != protocol.MaxValue {
		t.Errorf("got %d bytes, %v; want the largest document", len(doc), err)
	}
	_, err := FromJSON([]byte(`"` + strings.Repeat("x", fits+1) + `"`))
	wantError(t, err, "16 MiB")
}

func TestEndlessRecordsAreRefused(t *testing.T) {
	for start, filler := range map[string]string{`{"id":"`: "x", `{"id":1`: "1", `{"x":[`: `"` + strings.Repeat("y", 999) + `",`} {
		rest := &endless{text: strings.Repeat(filler, 4096)}
		_, err := readKeys(io.MultiReader(strings.NewReader(start), rest))
		wantError(t, err, "16 MiB")
		if rest.read > protocol.MaxValue+1<<20 {
			t.Errorf("%s: read %d bytes before refusing", start, rest.read)
		}
	}
}
