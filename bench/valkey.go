package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

const valkeySlots = 16384

// startValkey starts a cluster of primaries with no replicas and no persistence.
func startValkey(ctx context.Context, l *lab, s *servers) ([]string, error) {
	program, err := findValkey(ctx, l.valkeyServer)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(ctx, 2*clusterSize)
	if err != nil {
		return nil, err
	}
	ports, busPorts := ports[:clusterSize], ports[clusterSize:]
	addrs := loopbackAddrs(ports)
	for i, addr := range addrs {
		err := s.launch(ctx, program, "--bind", loopback, "--port", ports[i],
			"--cluster-enabled", "yes", "--cluster-port", busPorts[i],
			"--save", "", "--appendonly", "no", "--latency-tracking", "no",
			"--io-threads", strconv.Itoa(l.valkeyIOThreads))
		if err != nil {
			return nil, err
		}
		if err := eventually(ctx, func() error { _, err := askValkey(ctx, addr, "PING"); return err }); err != nil {
			return nil, err
		}
		first, last := i*valkeySlots/clusterSize, (i+1)*valkeySlots/clusterSize-1
		_, slotsErr := askValkey(ctx, addr, "CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(last))
		_, meetErr := askValkey(ctx, addr, "CLUSTER", "MEET", loopback, ports[0], busPorts[0])
		if err := errors.Join(slotsErr, meetErr); err != nil {
			return nil, err
		}
	}
	return addrs, eventually(ctx, func() error { return valkeySettled(ctx, addrs) })
}

func findValkey(ctx context.Context, name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; install Valkey (conda-forge has valkey-server), name it with -valkey-server, or pass -alone", err)
	}
	version, err := execute(ctx, program, "--version")
	if err != nil {
		return "", err
	}
	log.Print(version)
	return filepath.Abs(program) // servers run in folders of their own
}

func valkeySettled(ctx context.Context, addrs []string) error {
	for _, addr := range addrs {
		info, err := askValkey(ctx, addr, "CLUSTER", "INFO")
		if err != nil {
			return err
		}
		if !strings.Contains(info, "cluster_state:ok") {
			return fmt.Errorf("%s has not settled: %q", addr, info)
		}
	}
	return nil
}

// askValkey sends one command to one server.
func askValkey(ctx context.Context, addr string, words ...string) (string, error) {
	c, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true, DisableRetry: true})
	if err != nil {
		return "", err
	}
	defer c.Close()
	return c.Do(ctx, c.B().Arbitrary(words...).Build()).ToString()
}

// rueidisDrivers are the ways to set rueidis's pipelining. Which is best
// depends on the machine and the number of callers, so each race tries them all.
func rueidisDrivers() (drivers []driver) {
	for _, config := range []struct {
		name   string
		option rueidis.ClientOption
	}{
		{"defaults", rueidis.ClientOption{}},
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
		drivers = append(drivers, driver{"rueidis, " + config.name, func(_ context.Context, addrs []string) (conn, error) {
			option := config.option
			option.InitAddress, option.DisableCache = addrs, true
			option.DisableRetry = true // or a read from a dead server would never return
			c, err := rueidis.NewClient(option)
			return rueidisConn{c}, err
		}})
	}
	return drivers
}

type rueidisConn struct{ client rueidis.Client }

func (c rueidisConn) get(ctx context.Context, key string) ([]byte, error) {
	return c.client.Do(ctx, c.client.B().Get().Key(key).Build()).AsBytes()
}

func (c rueidisConn) put(ctx context.Context, key string, value []byte) error {
	return c.client.Do(ctx, c.client.B().Set().Key(key).Value(rueidis.BinaryString(value)).Build()).Error()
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

func (c rueidisConn) close() { c.client.Close() }
