package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// byteSize is a number of bytes, or of bytes a second, as people write it.
type byteSize int64

func (b byteSize) String() string { return humanize.IBytes(uint64(b)) }

func (b *byteSize) UnmarshalText(text []byte) error {
	size := strings.TrimPrefix(string(text), literal)
	n, err := humanize.ParseBytes(strings.TrimSuffix(size, "/s"))
	if err != nil || n == 0 || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a positive size; write one such as 500KiB or 64MiB", size)
	}
	*b = byteSize(n)
	return nil
}

// columns aligns lines of tab-separated cells, when it is flushed.
func columns(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
