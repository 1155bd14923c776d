package membership

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/onehop-go/onehop/ring"
)

// bootID names one run of a node. As memberlist's node name, it makes a restart
// a new member, free of the old one's address and of verdicts about it.
type bootID struct {
	id      ring.NodeID
	started uint64 // Unix nanoseconds
}

func (b bootID) String() string { return fmt.Sprintf("%x-%x", uint64(b.id), b.started) }

func parseBootID(name string) (bootID, error) {
	idText, startedText, _ := strings.Cut(name, "-")
	// A part that does not parse fails the comparison below.
	id, _ := strconv.ParseUint(idText, 16, 64)
	started, _ := strconv.ParseUint(startedText, 16, 64)
	b := bootID{ring.NodeID(id), started}
	if id == 0 || b.String() != name {
		return bootID{}, errMalformed
	}
	return b, nil
}

var errMalformed = errors.New("it does not speak this version of onehop's gossip")

// hello starts every packet and both directions of every stream, so memberlist
// never hears from another cluster. Its own labels cannot change after the start.
type hello struct {
	from    bootID
	cluster ring.ClusterID
	pinned  bool // otherwise the sender only keeps company with that cluster
}

const (
	helloMagic = 0xA1 // changes with the format; starts neither text nor TLS
	helloSize  = 26
)

func (h hello) append(b []byte) []byte {
	var pinned byte
	if h.pinned {
		pinned = 1
	}
	return appendWords(append(b, helloMagic, pinned), uint64(h.cluster), uint64(h.from.id), h.from.started)
}

func parseHello(b []byte) (hello, error) {
	if len(b) < helloSize || b[0] != helloMagic || b[1] > 1 {
		return hello{}, errMalformed
	}
	words := b[2:]
	return hello{
		pinned:  b[1] == 1,
		cluster: ring.ClusterID(word(words, 0)),
		from:    bootID{ring.NodeID(word(words, 1)), word(words, 2)},
	}, nil
}

// report rides on acknowledgements and exchanges, and is gossiped when the epoch rises.
type report struct {
	epoch  uint64
	holder bootID
	digest uint64 // of the sender's live peers
}

const reportSize = 32

func (r report) append(b []byte) []byte {
	return appendWords(b, r.epoch, uint64(r.holder.id), r.holder.started, r.digest)
}

func parseReport(b []byte) (report, error) {
	if len(b) < reportSize {
		return report{}, errMalformed
	}
	return report{word(b, 0), bootID{ring.NodeID(word(b, 1)), word(b, 2)}, word(b, 3)}, nil
}

// appendMeta writes memberlist's node metadata: the cluster, then the address,
// a space and the name. The limits on those keep it below memberlist's 512 bytes.
func appendMeta(b []byte, p Peer) []byte {
	return append(appendWords(b, uint64(p.Cluster)), p.Addr+" "+p.Name...)
}

func parseMeta(id ring.NodeID, b []byte) (Peer, error) {
	if len(b) < 8 {
		return Peer{}, errMalformed
	}
	addr, name, _ := strings.Cut(string(b[8:]), " ")
	if checkReachable(addr) != nil || (ring.Node{Name: name, Addr: addr}).Validate() != nil {
		return Peer{}, errMalformed
	}
	return Peer{ID: id, Name: name, Addr: addr, Cluster: ring.ClusterID(word(b, 0))}, nil
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = binary.BigEndian.AppendUint64(b, w)
	}
	return b
}

func word(b []byte, i int) uint64 { return binary.BigEndian.Uint64(b[8*i:]) }
