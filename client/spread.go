package client

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
)

const maxSpread = 1024

// Counter is a counter for more writes than one node can take. It is kept in
// several rows, "KEY#0", "KEY#1" and so on, which hash to different nodes. Each
// Add goes to one of them, and applies once. Sum reads them all.
//
// It gives up three things that [Client.Incr] has. Add returns no total, so it
// cannot hand out numbers or enforce a limit. Sum costs a read for each part.
// And Sum is no snapshot: it has every Add that ended before it began, and any
// of those under way, so it may be a total that the counter never had.
type Counter struct {
	client *Client
	keys   []string
}

// Spread returns the counter of that key, in 1 to 1,024 parts. A few for each
// node are enough. Sum misses the parts beyond its own number, so all users must
// agree on it: raise it for readers first, and never lower it.
func (c *Client) Spread(key string, parts int) (*Counter, error) {
	if parts < 1 || parts > maxSpread {
		return nil, fmt.Errorf("%w: a counter has 1 to %d parts, not %d", ErrInvalid, maxSpread, parts)
	}
	keys := make([]string, parts)
	for i := range keys {
		keys[i] = key + "#" + strconv.Itoa(i)
	}
	return &Counter{c, keys}, nil
}

// Add adds delta, which may be negative.
func (c *Counter) Add(ctx context.Context, delta int64) error {
	_, err := c.client.Incr(ctx, c.keys[rand.IntN(len(c.keys))], delta)
	return err
}

// Sum returns the total. If any part cannot be read, it fails.
func (c *Counter) Sum(ctx context.Context) (int64, error) {
	values, err := c.client.GetMany(ctx, c.keys)
	if err != nil {
		return 0, err
	}
	var sum big.Int // on the way to a total that fits, it may not
	for i, value := range values {
		if value == nil {
			continue
		}
		part, err := strconv.ParseInt(string(value), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%w: %.80q does not hold a 64-bit decimal integer", ErrInvalid, c.keys[i])
		}
		sum.Add(&sum, big.NewInt(part))
	}
	if !sum.IsInt64() {
		return 0, fmt.Errorf("%w: the sum, %v, overflows a 64-bit integer", ErrInvalid, &sum)
	}
	return sum.Int64(), nil
}

// Delete removes the counter's rows, one by one. An Add under way may outlive it.
func (c *Counter) Delete(ctx context.Context) error {
	for _, key := range c.keys {
		if err := c.client.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
