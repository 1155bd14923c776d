package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/onehop-go/onehop/ring"
)

// A step of a scan ends after this many pages or bytes of keys, whatever was asked for.
const (
	maxStepPages = 4096
	maxStepBytes = 4 << 20
	stepKeyCost  = 32
)

// ScanKeys is one step of a scan whose whole state is a number, so that any
// client can take the next. Start with cursor 0, and go on until next is 0. A
// key that exists throughout comes exactly once. A step ends with the range or
// page in which it reaches count keys, so it may return more, fewer or none.
//
// The cursor is a position on a hashed ring. A range table has none, and gives [ErrInvalid].
func (c *Client) ScanKeys(ctx context.Context, cursor uint64, count int) (keys []string, next uint64, err error) {
	table, err := c.scanned(ctx)
	if err != nil {
		return nil, 0, err
	}
	if table.Strategy == ring.Ordered {
		return nil, 0, fmt.Errorf("%w: table %q is in key order, where no number can hold a scan's place; use Scan, or export", ErrInvalid, table.Name)
	}
	unread, bytes := []ring.Span{table.SpanFrom(cursor)}, 0
	for pages := 1; ; pages++ {
		page, err := c.scanPage(ctx, table, unread, true)
		if err != nil {
			return nil, 0, err
		}
		for _, row := range page.Rows {
			keys = append(keys, string(row.Key))
			bytes += stepKeyCost + len(row.Key)
		}
		if unread = page.Rest; len(unread) == 0 {
			return keys, 0, nil
		}
		next = table.Position([]byte(unread[0].Start))
		if next > cursor && (len(keys) >= count || pages >= maxStepPages || bytes >= maxStepBytes) {
			// A page can end among the keys of one position, which the next step reads from the first.
			var rowKey []byte
			return slices.DeleteFunc(keys, func(key string) bool {
				rowKey = table.AppendRowKey(rowKey[:0], key)
				return table.Position(rowKey) == next
			}), next, nil
		}
	}
}
