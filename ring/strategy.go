package ring

import (
	"fmt"
	"slices"
	"strings"
)

// Strategy decides where the keys are cut into ranges, and who holds each.
type Strategy uint8

const (
	// Ketama gives each node 256 tokens, arcs of the hash space, per unit of weight.
	Ketama Strategy = iota
	// Jump maps 16,384 fixed slots to numbered buckets by jump consistent
	// hashing. A node has one bucket per unit of weight.
	Jump
	// Fixed has a number of equal partitions of the hash space, set once. Only
	// whole partitions move.
	Fixed
	// Ordered keeps keys in order, and is named "range". Its ranges split as they
	// grow and merge as they shrink, so it needs a cluster.
	Ordered
	// Dynamic is Ordered by the keys' hashes.
	Dynamic
)

var strategyNames = [...]string{Ketama: "ketama", Jump: "jump", Fixed: "fixed", Ordered: "range", Dynamic: "dynamic"}

// splits reports whether the data decides where the cuts are.
func (s Strategy) splits() bool { return s == Ordered || s == Dynamic }

// movesWhole reports whether any range may go to any node, but is never cut for that.
func (s Strategy) movesWhole() bool { return s == Fixed || s.splits() }

// String returns the name that UnmarshalText accepts.
func (s Strategy) String() string {
	if int(s) >= len(strategyNames) {
		return fmt.Sprintf("Strategy(%d)", uint8(s))
	}
	return strategyNames[s]
}

// MarshalText returns the strategy's name.
func (s Strategy) MarshalText() ([]byte, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	return []byte(s.String()), nil
}

// UnmarshalText sets the strategy from its name.
func (s *Strategy) UnmarshalText(text []byte) error {
	i := slices.Index(strategyNames[:], string(text))
	if i < 0 {
		return unknownStrategy(string(text))
	}
	*s = Strategy(i)
	return nil
}

func (s Strategy) validate() error {
	if int(s) >= len(strategyNames) {
		return unknownStrategy(s.String())
	}
	return nil
}

func unknownStrategy(name string) error {
	return fmt.Errorf("ring: unknown strategy %.64q; use one of %s", name, strings.Join(strategyNames[:], ", "))
}
