package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A lab owns the running clusters and the folder that their files are in.
type lab struct {
	settings
	scratch  string
	keys     []string
	clusters map[*system]*cluster
}

// A cluster is a system that is running and holds every key.
type cluster struct {
	servers    servers
	contenders []contender
	hangUps    []func()
}

// A contender is a driver, connected.
type contender struct {
	name string
	conn conn
}

func newLab(s settings) (*lab, error) {
	dir, err := filepath.Abs(s.dir)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp(dir, "onehop-bench-")
	if err != nil {
		return nil, err
	}
	return &lab{settings: s, scratch: scratch, keys: makeKeys(s.keys), clusters: map[*system]*cluster{}}, nil
}

// runOnly starts these systems and stops all others, whose background work
// would disturb the race.
func (l *lab) runOnly(ctx context.Context, systems []*system) error {
	for sys, c := range l.clusters {
		if !slices.Contains(systems, sys) {
			c.stop()
			delete(l.clusters, sys)
		}
	}
	for _, sys := range systems {
		if l.clusters[sys] != nil {
			continue
		}
		log.Printf("starting %s", sys.name)
		c := &cluster{servers: servers{parent: l.scratch}}
		l.clusters[sys] = c
		if err := l.start(ctx, sys, c); err != nil {
			return errors.Join(fmt.Errorf("starting %s: %w", sys.name, err), c.servers.lastWords())
		}
	}
	return nil
}

func (l *lab) start(ctx context.Context, sys *system, c *cluster) error {
	addrs, err := sys.start(ctx, l, &c.servers)
	if err != nil {
		return err
	}
	for _, d := range sys.drivers {
		conn, err := d.dial(ctx, addrs)
		if err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
		c.contenders = append(c.contenders, contender{d.name, conn})
		hangUp := sync.OnceFunc(conn.close)
		c.hangUps = append(c.hangUps, hangUp)
		context.AfterFunc(ctx, hangUp) // on Ctrl-C, calls must not wait for the dying servers
	}
	return preload(ctx, c.contenders[0].conn, l.keys)
}

func (c *cluster) stop() {
	for _, hangUp := range c.hangUps {
		hangUp()
	}
	c.servers.stop()
}

func (l *lab) close() error {
	for _, c := range l.clusters {
		c.stop()
	}
	return os.RemoveAll(l.scratch)
}
