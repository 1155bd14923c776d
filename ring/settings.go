package ring

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Strategy decides where the keys are cut into ranges, and who holds each.
type Strategy uint8

const (
	// Ketama gives each node 256 tokens, arcs of the hash space, per unit of weight.
	Ketama Strategy = iota
	// Jump maps 16,384 fixed slots to numbered buckets by jump consistent
	// hashing. A node has one bucket per unit of weight.
	Jump
)

var strategyNames = [...]string{Ketama: "ketama", Jump: "jump"}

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
	return fmt.Errorf("ring: unknown strategy %.64q; use %s", name, strings.Join(strategyNames[:], " or "))
}

const (
	defaultReplicas = 3
	maxReplicas     = 7
	defaultGrace    = 30 * time.Second
	defaultThrottle = 64 << 20
)

// Settings are chosen when a cluster is founded. Zero fields mean defaults.
type Settings struct {
	Strategy Strategy
	Replicas int           // copies of each range: 3 by default, at most 7
	Grace    time.Duration // how long a node may be down before its copies are rebuilt: 30 s by default
	Throttle int64         // bytes a second that a node sends in copies: 64 MiB by default
}

// Validate reports why no cluster can be founded with these settings.
func (s Settings) Validate() error {
	switch {
	case s.Replicas < 0 || s.Replicas > maxReplicas:
		return fmt.Errorf("ring: cannot keep %d replicas; use 1 to %d", s.Replicas, maxReplicas)
	case s.Grace < 0:
		return fmt.Errorf("ring: the grace period %v is negative; use a duration such as %v", s.Grace, defaultGrace)
	case s.Throttle < 0:
		return fmt.Errorf("ring: the throttle %d is negative; give it in bytes a second", s.Throttle)
	}
	return s.Strategy.validate()
}

func (s Settings) withDefaults() Settings {
	s.Replicas = cmp.Or(s.Replicas, defaultReplicas)
	s.Grace = cmp.Or(s.Grace, defaultGrace)
	s.Throttle = cmp.Or(s.Throttle, defaultThrottle)
	return s
}
