package ring

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
)

const (
	memcachedPort   = 11211
	memcachedPoints = 160 // for a server of the mean weight
	pointsPerDigest = md5.Size / 4

	maxServers      = 1 << 14
	maxServerWeight = math.MaxInt32
)

// Memcached returns a ring that places keys as libmemcached's weighted ketama
// does, so that Go programs can share a fleet of caches with its users.
//
// Only Addr and Weight count, and the list's order where two points coincide.
// Spell each host as the other clients do. A missing port means 11211. Names are
// optional, and weights may be as large as 2^31-1.
//
// Every server's points depend on the total weight and the number of servers, so
// unlike on other rings, Add and Remove may move keys between servers that stay.
func Memcached(nodes []Node) (*Ring, error) {
	return (&Ring{recipe: recipe{memcached: true}}).grow(nodes...)
}

func checkServers(nodes []Node) error {
	if len(nodes) > maxServers {
		return fmt.Errorf("ring: %d servers are too many; use at most %d", len(nodes), maxServers)
	}
	var total uint64
	for _, n := range nodes {
		if n.Weight < 0 || n.Weight > maxServerWeight {
			return fmt.Errorf("ring: server %.64q has weight %d; use 1 to %d", n.Addr, n.Weight, maxServerWeight)
		}
		if _, err := serverLabel(n.Addr); err != nil {
			return err
		}
		if err := n.checkLabels(); err != nil {
			return err
		}
		total += uint64(n.weight())
	}
	if total > math.MaxUint32 {
		return fmt.Errorf("ring: the servers' weights add up to %d, which overflows in libmemcached; use smaller weights", total)
	}
	return nil
}

// serverLabel returns what libmemcached hashes for a server, before the number
// of the digest.
func serverLabel(addr string) (string, error) {
	if strings.HasPrefix(addr, "/") {
		return addr + ":0", nil // a Unix socket
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port, err = net.SplitHostPort(addr + ":0")
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || host == "" {
		return "", fmt.Errorf("ring: %.64q is no server's address; set Addr to host:port, with an IPv6 host in brackets", addr)
	}
	if number == 0 || number == memcachedPort {
		return host, nil
	}
	return host + ":" + strconv.FormatUint(number, 10), nil
}

// digests returns how many digests a server gets. libmemcached rounds every step
// to a float32, which sometimes makes it 39 where exact arithmetic gives 40.
func digests(weight int, total uint64, servers int) int {
	part := float32(float32(weight) / float32(total))
	points := float32(part * memcachedPoints)
	return int(float32(float32(points/pointsPerDigest) * float32(servers)))
}

// memcachedLookup puts libmemcached's 32-bit points in the top of the positions.
func memcachedLookup(nodes []Node) lookup {
	var total uint64
	for _, n := range nodes {
		total += uint64(n.weight())
	}
	var tokens []token
	for i, n := range nodes {
		label, _ := serverLabel(n.Addr) // checkServers has seen it
		for number := range digests(n.weight(), total, len(nodes)) {
			digest := md5.Sum(fmt.Appendf(nil, "%s-%d", label, number))
			for word := range slices.Chunk(digest[:], 4) {
				tokens = append(tokens, token{pointAt(word) | math.MaxUint32, uint16(i)})
			}
		}
	}
	slices.SortFunc(tokens, func(a, b token) int {
		return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.node, b.node))
	})
	l := newLookup(arcsUpTo(tokens))
	l.md5 = true
	return l
}

func pointAt(digest []byte) uint64 { return uint64(binary.LittleEndian.Uint32(digest)) << 32 }

func memcachedPosition(key string) uint64 {
	var buffer [256]byte // holds any key that memcached accepts
	digest := md5.Sum(append(buffer[:0], key...))
	return pointAt(digest[:])
}
