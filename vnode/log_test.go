package vnode

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestLogQueueKeepsOrderAndCountsWhatItDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe() // blocks until it is read
		log := slog.New(queuedHandler{slog.NewTextHandler(w, nil), &logQueue{}}).With("node", "a")
		log.Info("line", "n", 0)
		synctest.Wait()
		for n := 1; n <= maxQueuedLines+7; n++ {
			log.Info("line", "n", n)
		}
		lines := bufio.NewScanner(r)
		want := func(suffix string) {
			if !lines.Scan() || !strings.HasSuffix(lines.Text(), suffix) {
				t.Fatalf("got %q, want %q at its end", lines.Text(), suffix)
			}
		}
		for n := range maxQueuedLines + 1 {
			want(fmt.Sprint("node=a n=", n))
		}
		log.Info("later")
		want(`msg=later node=a "earlier lines dropped"=7`)
	})
}
