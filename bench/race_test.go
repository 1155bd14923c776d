package main

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fakeConn is a map whose every call takes a fixed time.
type fakeConn struct {
	delay      time.Duration
	rows       sync.Map
	wrongKey   string // if set, answers every read
	dropWrites bool
}

func (c *fakeConn) read(key string) []byte {
	if c.wrongKey != "" {
		key = c.wrongKey
	}
	value, _ := c.rows.Load(key)
	return value.([]byte)
}

func (c *fakeConn) get(_ context.Context, key string) ([]byte, error) {
	time.Sleep(c.delay)
	return c.read(key), nil
}

func (c *fakeConn) getMany(_ context.Context, keys []string) (values [][]byte, _ error) {
	time.Sleep(c.delay)
	for _, key := range keys {
		values = append(values, c.read(key))
	}
	return values, nil
}

func (c *fakeConn) put(_ context.Context, key string, value []byte) error {
	time.Sleep(c.delay)
	if !c.dropWrites {
		c.rows.Store(key, bytes.Clone(value))
	}
	return nil
}

func (*fakeConn) close() {}

var testKeys = makeKeys(300)

func loadedFake(t *testing.T, delay time.Duration) *fakeConn {
	t.Helper()
	c := &fakeConn{delay: delay}
	if err := preload(t.Context(), c, testKeys); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRaceReportsAgainstTheFastestPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var peers []contender
		for _, ms := range []time.Duration{10, 6, 5, 2, 4} {
			delay := ms * time.Millisecond
			peers = append(peers, contender{delay.String(), loadedFake(t, delay)})
		}
		onehop := contender{"onehop", loadedFake(t, time.Millisecond)}
		results, err := load{getMany, 4, testKeys}.race(t.Context(), onehop, peers, 3, 60*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		const want = "| fake | 4 | 400.0 | 200.0 | 2.00x | 1.000 | 2.000 | 2ms | 40.0 | 10.00x |\n"
		if got := report(settings{}, []line{{"fake", 4, results}}); !strings.HasSuffix(got, want) {
			t.Errorf("got\n%swant it to end with\n%s", got, want)
		}
	})
}

func TestWrongAnswersFailARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, op := range []operation{get, getMany, put} {
			c, l := loadedFake(t, time.Millisecond), load{op, 4, testKeys}
			if _, err := l.round(t.Context(), c, 10*time.Millisecond); err != nil {
				t.Errorf("%s on a sound store: %v", op.name, err)
			}
			if c.dropWrites = op.name == put.name; !c.dropWrites {
				c.wrongKey = testKeys[0]
			}
			if _, err := l.round(t.Context(), c, 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), "wrong answer") {
				t.Errorf("%s on a broken store: %v", op.name, err)
			}
		}
	})
}
