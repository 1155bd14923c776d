// Command bench races onehop against its peers and prints a Markdown table.
//
//	cd bench && go run .
//
// Each cluster is three server processes on free loopback ports, and this
// process is the only client. Callers run a closed loop over random keys with
// 100-byte values, and every answer is checked. Contenders take turns, round by
// round, so that a noisy moment costs them all alike.
//
// The Go benchmarks beside it race the ring: go test -bench Owner.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type settings struct {
	rows       *regexp.Regexp
	callers    []int // nil: each row's own
	round      time.Duration
	rounds     int
	keys       int
	alone      bool
	dir        string
	cpuProfile string

	valkeyServer    string
	valkeyIOThreads int
}

func main() {
	log.SetFlags(0)
	if args := os.Args[1:]; len(args) == 4 && args[0] == nodeCommand {
		log.Fatal("the node stopped: ", serveHandlerNode(args[1], args[2], args[3]))
	}
	s := parseFlags()
	signal.Ignore(syscall.SIGPIPE) // a closed standard output must not orphan the servers
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, s)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() settings {
	s := settings{rows: regexp.MustCompile("")}
	var names []string
	for _, r := range table {
		names = append(names, r.name())
	}
	for _, c := range contrasts {
		names = append(names, c.name())
	}
	flag.Func("rows", "run the rows that match this `regexp`: "+strings.Join(names, ", "), func(text string) (err error) {
		if s.rows, err = regexp.Compile(text); err == nil && !slices.ContainsFunc(names, s.rows.MatchString) {
			err = errors.New("it matches no row")
		}
		return err
	})
	flag.Func("callers", "numbers of concurrent callers, as a `list` such as 1,64,512 (default each row's own)", func(text string) error {
		for field := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(field)
			if err != nil || n < 1 {
				return fmt.Errorf("%q is not a positive number", field)
			}
			s.callers = append(s.callers, n)
		}
		return nil
	})
	flag.DurationVar(&s.round, "round", time.Second, "length of a round")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds for each contender; the table gives medians")
	flag.IntVar(&s.keys, "keys", 100_000, "rows in each cluster")
	flag.BoolVar(&s.alone, "alone", false, "run onehop without its peers")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "`folder` for the servers' files; synced rows measure its disk")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "write a CPU profile of the client to this `file`; best with -alone")
	flag.StringVar(&s.valkeyServer, "valkey-server", "valkey-server", "the Valkey `program`")
	// Valkey's I/O threads spin, so they help only with cores to spare: a
	// quarter of the machine for each server, and one for the client.
	flag.IntVar(&s.valkeyIOThreads, "valkey-io-threads", max(1, runtime.NumCPU()/4), "io-threads of each Valkey server")
	flag.Parse()
	if flag.NArg() > 0 || s.round <= 0 || s.rounds < 1 || s.keys < 1 {
		log.Print("bench takes no arguments, and -round, -rounds and -keys must be positive")
		flag.Usage()
		os.Exit(2)
	}
	return s
}

func run(ctx context.Context, s settings) (err error) {
	l, err := newLab(s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	if s.cpuProfile != "" {
		f, createErr := os.Create(s.cpuProfile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var lines []line
	var contrasted string
	defer func() { fmt.Print(report(s, lines), contrasted) }() // also what was measured before a failure
	for _, r := range table {
		if !s.rows.MatchString(r.name()) {
			continue
		}
		if s.alone {
			r.peers = nil
		}
		if s.callers != nil {
			r.callers = s.callers
		}
		measured, err := l.runRow(ctx, r)
		lines = append(lines, measured...)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name(), err)
		}
	}
	contrasted, err = l.runContrasts(ctx)
	return err
}
