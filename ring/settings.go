package ring

import (
	"cmp"
	"fmt"
	"time"
)

const (
	defaultReplicas = 3
	maxReplicas     = 7
	defaultGrace    = 30 * time.Second
	defaultThrottle = 64 << 20
)

// Settings are a cluster's. Zero fields mean defaults.
type Settings struct {
	// These four found the default table, as in a TableSpec, and never change.
	Strategy   Strategy
	Replicas   int // also for later tables that name no count: 3 by default, at most 7
	Partitions int
	SplitSize  int64

	Grace    time.Duration // how long a node may be down before its copies are rebuilt: 30 s by default
	Throttle int64         // bytes a second that a node sends in copies: 64 MiB by default
	Manual   bool          // planned moves wait for approval
	Paused   bool          // planned moves wait until this is cleared
	Approved uint64        // plans up to this epoch are approved; see Range.Planned
}

// Validate reports why no cluster can be founded with these settings.
func (s Settings) Validate() error {
	switch {
	case s.Grace < 0:
		return fmt.Errorf("ring: the grace period %v is negative; use a duration such as %v", s.Grace, defaultGrace)
	case s.Throttle < 0:
		return fmt.Errorf("ring: the throttle %d is negative; give it in bytes a second", s.Throttle)
	}
	return s.table().Validate()
}

// table describes the table that a cluster starts with.
func (s Settings) table() TableSpec {
	return TableSpec{Name: defaultTable, Strategy: s.Strategy, Replicas: s.Replicas, Partitions: s.Partitions, SplitSize: s.SplitSize}
}

func (s Settings) withDefaults() Settings {
	table := s.table().withDefaults()
	s.Partitions, s.SplitSize = table.Partitions, table.SplitSize
	s.Replicas = cmp.Or(s.Replicas, defaultReplicas)
	s.Grace = cmp.Or(s.Grace, defaultGrace)
	s.Throttle = cmp.Or(s.Throttle, defaultThrottle)
	return s
}
