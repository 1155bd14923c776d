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

func (c *fakeConn) putMany(_ context.Context, keys []string, values [][]byte) error {
	time.Sleep(c.delay)
	for i, key := range keys {
		c.rows.Store(key, bytes.Clone(values[i]))
	}
	return nil
}

func (*fakeConn) close() {}

var testData = makeDataset(300, usualSize)

func loadedFake(t *testing.T, delay time.Duration) *fakeConn {
	t.Helper()
	c := &fakeConn{delay: delay}
	if err := testData.store(t.Context(), c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRaceReportsAgainstTheFastestPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := func(family, tuning string, ms time.Duration) contender {
			return contender{driver{family: family, tuning: tuning}, loadedFake(t, ms*time.Millisecond)}
		}
		peers := []contender{
			fake("slow", defaults, 20), fake("slow", "tuned", 12),
			fake("fast", defaults, 10), fake("fast", "a", 5), fake("fast", "b", 2), fake("fast", "c", 4),
		}
		results, err := load{op: getMany, callers: 4, data: testData}.race(t.Context(), fake("onehop", defaults, 1), peers, 3, 60*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		for ratio, judged := range map[float64]string{2: "2x met", 2.5: "2.5x **missed**"} {
			want := "| fake | 4 | 400 | 200 | 2.00x | " + judged + " | 1.00, 2.00 met | fast, b | 40.0 | 10.00x | slow 33.3 |"
			if got := markdownRow(raceLine("fake", target{4, ratio}, results[0], results[1:]).Cells); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	})
}

// mortalConn fails all writes from some moment on.
type mortalConn struct {
	*fakeConn
	dies time.Time
}

func (c mortalConn) put(ctx context.Context, key string, value []byte) error {
	if time.Now().After(c.dies) {
		return context.DeadlineExceeded
	}
	return c.fakeConn.put(ctx, key, value)
}

func TestTunedPeerThatFailsIsNamedAndKeepsItsRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := func(tuning string, ms, life time.Duration) contender {
			return contender{driver{family: "peer", tuning: tuning}, mortalConn{loadedFake(t, ms*time.Millisecond), time.Now().Add(life)}}
		}
		race := func(contenders ...contender) ([]result, error) {
			return load{op: put, callers: 1, data: testData}.race(t.Context(), contenders[0], contenders[1:], 9, 60*time.Millisecond)
		}
		results, err := race(fake(defaults, 2, time.Hour), fake(defaults, 4, time.Hour), fake("early", 1, 0), fake("late", 1, time.Second))
		if err != nil {
			t.Fatal(err)
		}
		row := markdownRow(raceLine("fake", target{1, 0}, results[0], results[1:]).Cells)
		if !strings.Contains(row, "| 0.50x |") || !strings.Contains(row, "**failed:** peer, late, **failed:** peer, early") {
			t.Error(row)
		}
		if _, err := race(fake(defaults, 2, 0), fake(defaults, 4, time.Hour)); err == nil {
			t.Error("onehop failed, and the race did not")
		}
	})
}

func TestWrongAnswersFailARound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, op := range []operation{get, getMany, put} {
			c, l := loadedFake(t, time.Millisecond), load{op: op, callers: 4, data: testData}
			if _, err := l.round(t.Context(), c, 10*time.Millisecond); err != nil {
				t.Errorf("%s on a sound store: %v", op.name, err)
			}
			if c.dropWrites = op.name == put.name; !c.dropWrites {
				c.wrongKey = testData.key(0)
			}
			if _, err := l.round(t.Context(), c, 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), "wrong answer") {
				t.Errorf("%s on a broken store: %v", op.name, err)
			}
		}
	})
}
