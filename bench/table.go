package main

import "context"

// table is everything that the command measures. Rows that share a system are
// neighbours, because a system is stopped when a row has no use for it.
var table = []row{
	{onehopMemory1, get, usualCallers, []*system{valkey}},
	{onehopMemory1, put, usualCallers, []*system{valkey}},
	{onehopMemory1, getMany, usualCallers, []*system{valkey}},
	{onehopRelayed, get, usualCallers, nil},
	{onehopRelayed, put, usualCallers, nil},
	{onehopProxied, get, usualCallers, []*system{twemproxy}},
	{onehopProxied, put, usualCallers, []*system{twemproxy}},
	{onehopMemory3, get, usualCallers, nil},
	{onehopMemory3, put, usualCallers, nil},
	{onehopDisk3, get, usualCallers, nil},
	{onehopDisk3, put, usualCallers, nil},
}

var (
	usualCallers = []int{1, 64, 512}

	onehopMemory1 = onehopSystem("memory", 1)
	onehopMemory3 = onehopSystem("memory", 3)
	onehopDisk3   = onehopSystem("disk", 3)
	valkey        = &system{name: "valkey", start: startValkey, drivers: rueidisDrivers()}
)

// A row races one onehop cluster against the fastest of its peers.
type row struct {
	onehop  *system
	op      operation
	callers []int
	peers   []*system
}

func (r row) name() string { return r.onehop.name + "/" + r.op.name }

// clusterSize is the number of primaries in every system.
const clusterSize = 3

// A system is a kind of cluster, and the clients worth trying on it.
type system struct {
	name    string
	start   func(context.Context, *lab, *servers) (addrs []string, err error) // returns once the cluster has settled
	drivers []driver                                                          // the first has the library's defaults
}

// A driver is a client library in one configuration.
type driver struct {
	name string
	dial func(ctx context.Context, addrs []string) (conn, error)
}

// A conn is a client of one cluster, shared by all callers.
type conn interface {
	get(ctx context.Context, key string) ([]byte, error)
	put(ctx context.Context, key string, value []byte) error
	getMany(ctx context.Context, keys []string) ([][]byte, error)
	close()
}
