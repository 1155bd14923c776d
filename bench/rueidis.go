package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"
)

// rueidisDrivers are the ways to set rueidis's pipelining. Which is best
// depends on the machine and the number of callers, so each race tries them all.
func rueidisDrivers() (drivers []driver) {
	for _, config := range []struct {
		name   string
		option rueidis.ClientOption
	}{
		{defaults, rueidis.ClientOption{}},
		{"AlwaysPipelining", rueidis.ClientOption{AlwaysPipelining: true}},
		{"MaxFlushDelay 20µs", rueidis.ClientOption{MaxFlushDelay: 20 * time.Microsecond}},
		{"MaxFlushDelay 50µs", rueidis.ClientOption{MaxFlushDelay: 50 * time.Microsecond}},
		{"MaxFlushDelay 100µs", rueidis.ClientOption{MaxFlushDelay: 100 * time.Microsecond}},
		{"MaxFlushDelay 200µs", rueidis.ClientOption{MaxFlushDelay: 200 * time.Microsecond}},
		{"MaxFlushDelay 500µs", rueidis.ClientOption{MaxFlushDelay: 500 * time.Microsecond}},
		{"PipelineMultiplex 1", rueidis.ClientOption{PipelineMultiplex: 1}},
		{"PipelineMultiplex 2", rueidis.ClientOption{PipelineMultiplex: 2}},
		{"DisableTCPNoDelay", rueidis.ClientOption{DisableTCPNoDelay: true}},
	} {
		config.option.DisableRetry = true // or a read from a dead server would never return
		drivers = append(drivers, rueidisDriver(config.name, config.option))
	}
	return drivers
}

func rueidisDriver(tuning string, option rueidis.ClientOption) driver {
	return driver{"rueidis", tuning, func(_ context.Context, c *cluster) (conn, error) {
		option := option
		option.InitAddress, option.DisableCache = slices.Clone(c.addrs), true
		client, err := rueidis.NewClient(option)
		return rueidisConn{client: client}, err
	}}
}

// A wait is a command that returns once the earlier writes on its connection
// are on every copy, and the reply that says so.
type wait struct {
	command []string
	reply   string
}

var (
	waitForReplicas = []wait{{[]string{"WAIT", "2", "10000"}, "2"}}

	// A replica acknowledges when asked, which is before it has synced, and then
	// only once a second. Waiting twice asks again, and saves that second.
	waitForDisks = []wait{waitForReplicas[0], {[]string{"WAITAOF", "1", "2", "10000"}, "[1 2]"}}
)

type rueidisConn struct {
	client rueidis.Client
	waits  []wait        // follow writes
	ttl    time.Duration // if set, of rows written
}

func (c rueidisConn) get(ctx context.Context, key string) ([]byte, error) {
	return c.client.Do(ctx, c.client.B().Get().Key(key).Build()).AsBytes()
}

func (c rueidisConn) set(key string, value []byte) rueidis.Completed {
	set := c.client.B().Set().Key(key).Value(rueidis.BinaryString(value))
	if c.ttl > 0 {
		return set.Px(c.ttl).Build()
	}
	return set.Build()
}

func (c rueidisConn) put(ctx context.Context, key string, value []byte) error {
	if c.waits != nil {
		return c.putMany(ctx, []string{key}, [][]byte{value})
	}
	return c.client.Do(ctx, c.set(key, value)).Error()
}

// getMany pipelines GETs. An MGET cannot cross slots, so for random keys
// rueidis.MGet sends as many commands and builds two maps besides.
func (c rueidisConn) getMany(ctx context.Context, keys []string) (values [][]byte, err error) {
	commands := make(rueidis.Commands, len(keys))
	for i, key := range keys {
		commands[i] = c.client.B().Get().Key(key).Build()
	}
	values = make([][]byte, len(keys))
	for i, reply := range c.client.DoMulti(ctx, commands...) {
		if values[i], err = reply.AsBytes(); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// putMany pipelines SETs, and waits once for them all. rueidis sends a pipeline
// with a blocking command on one connection, which it has to itself.
func (c rueidisConn) putMany(ctx context.Context, keys []string, values [][]byte) (err error) {
	if len(c.waits) <= 1 {
		return c.pipeline(ctx, keys, values)
	}
	for range waitTries { // such a pipeline has been seen to go unanswered
		attempt, cancel := context.WithTimeout(ctx, waitPatience)
		err = c.pipeline(attempt, keys, values)
		late := attempt.Err() != nil
		if cancel(); err == nil || !late {
			break
		}
	}
	return err
}

const waitPatience, waitTries = 5 * time.Second, 3

func (c rueidisConn) pipeline(ctx context.Context, keys []string, values [][]byte) error {
	commands := make(rueidis.Commands, len(keys), len(keys)+len(c.waits))
	for i, key := range keys {
		commands[i] = c.set(key, values[i])
	}
	for _, w := range c.waits {
		commands = append(commands, c.client.B().Arbitrary(w.command...).Blocking())
	}
	replies := c.client.DoMulti(ctx, commands...)
	for _, reply := range replies {
		if err := reply.Error(); err != nil {
			return err
		}
	}
	for i, w := range c.waits {
		if reply, _ := replies[len(keys)+i].ToAny(); fmt.Sprint(reply) != w.reply {
			return fmt.Errorf("a write did not reach every copy: the answer to %v is %v", w.command, reply)
		}
	}
	return nil
}

func (c rueidisConn) close() { c.client.Close() }
