package membership

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/onehop-go/onehop/transport/door"
)

// journal is gossip's log, and the writer behind memberlist's.
type journal struct {
	logger *slog.Logger
	muted  atomic.Bool
	news   door.News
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
	if j.news.Fresh(why) {
		j.log(slog.LevelWarn, "gossip refused a peer", slog.String("addr", addr), slog.Any("why", why))
	}
}
