package membership

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Each reason for a refusal is logged once a period, and only so many reasons:
// a stranger's packets come many times a second.
const (
	warningPeriod = time.Minute
	maxWarnings   = 16
)

// journal is gossip's log, and the writer behind memberlist's.
type journal struct {
	logger *slog.Logger
	muted  atomic.Bool

	mu        sync.Mutex
	warned    map[string]bool
	periodEnd time.Time
}

func newJournal(logger *slog.Logger) *journal {
	return &journal{logger: logger, warned: map[string]bool{}}
}

// mute silences memberlist's suspicion timers, which fire even after Shutdown.
func (j *journal) mute() { j.muted.Store(true) }

func (j *journal) log(level slog.Level, msg string, attrs ...slog.Attr) {
	if !j.muted.Load() {
		j.logger.LogAttrs(context.Background(), level, msg, attrs...)
	}
}

func (j *journal) Write(line []byte) (int, error) {
	j.log(slog.LevelDebug, "memberlist", slog.String("line", strings.TrimSpace(string(line))))
	return len(line), nil
}

func (j *journal) refused(addr string, why error) {
	if j.isNews(why.Error()) {
		j.log(slog.LevelWarn, "gossip refused a peer", slog.String("addr", addr), slog.Any("why", why))
	}
}

func (j *journal) isNews(reason string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if now := time.Now(); now.After(j.periodEnd) {
		j.periodEnd = now.Add(warningPeriod)
		clear(j.warned)
	}
	if j.warned[reason] || len(j.warned) == maxWarnings {
		return false
	}
	j.warned[reason] = true
	return true
}
