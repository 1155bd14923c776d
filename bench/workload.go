package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// A value is the stamp of the round that wrote it, its key, and padding.
const (
	valueSize = 100
	stampSize = 8
	keySize   = 16
	batchSize = 100
)

var padding = bytes.Repeat([]byte{'.'}, valueSize-stampSize-keySize)

func makeKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("key:%0*d", keySize-len("key:"), i)
	}
	return keys
}

// An operation is one call, with the check of its answer.
type operation struct {
	name string
	keys int // that one call covers; rates count keys
	call func(*caller, context.Context) error
}

var (
	get     = operation{"get", 1, (*caller).get}
	put     = operation{"put", 1, (*caller).put}
	getMany = operation{"getmany", batchSize, (*caller).getMany}
)

// A caller is one goroutine's share of a round.
type caller struct {
	conn  conn
	keys  []string
	stamp uint64

	lastPut string
	value   []byte
	batch   []string
}

func (c *caller) randomKey() string { return c.keys[rand.IntN(len(c.keys))] }

func (c *caller) get(ctx context.Context) error {
	key := c.randomKey()
	value, err := c.conn.get(ctx, key)
	if err != nil {
		return err
	}
	return checkValue(key, value)
}

func (c *caller) getMany(ctx context.Context) error {
	c.batch = c.batch[:0]
	for range batchSize {
		c.batch = append(c.batch, c.randomKey())
	}
	values, err := c.conn.getMany(ctx, c.batch)
	if err != nil {
		return err
	}
	if len(values) != len(c.batch) {
		return fmt.Errorf("wrong answer: %d values for %d keys", len(values), len(c.batch))
	}
	for i, key := range c.batch {
		if err := checkValue(key, values[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *caller) put(ctx context.Context) error { return c.putKey(ctx, c.randomKey()) }

func (c *caller) putKey(ctx context.Context, key string) error {
	c.lastPut = key
	c.value = binary.BigEndian.AppendUint64(c.value[:0], c.stamp)
	c.value = append(append(c.value, key...), padding...)
	return c.conn.put(ctx, key, c.value)
}

// readBack checks that the caller's last write, if any, took effect. Whoever
// else wrote that key in this round wrote the same bytes.
func (c *caller) readBack(ctx context.Context) error {
	if c.lastPut == "" {
		return nil
	}
	value, err := c.conn.get(ctx, c.lastPut)
	if err == nil && !bytes.Equal(value, c.value) {
		return fmt.Errorf("wrong answer: %s is %q after a write of %q", c.lastPut, value, c.value)
	}
	return err
}

func checkValue(key string, value []byte) error {
	if len(value) != valueSize || string(value[stampSize:][:keySize]) != key || !bytes.HasSuffix(value, padding) {
		return fmt.Errorf("wrong answer: %s is %q", key, value)
	}
	return nil
}
