package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client/admin"
)

const (
	// asCommand makes the test binary act as demo-node, for its children too.
	asCommand = "DEMO_NODE_TEST_AS_COMMAND"
	// giveUp bounds every wait in these tests. It is for hangs, not for speed.
	giveUp = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A shell runs demo-node with some variables set.
type shell struct {
	t   *testing.T
	env []string
}

// A job is one run of demo-node.
type job struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func (sh shell) prepare(args ...string) *job {
	ctx, cancel := context.WithTimeout(sh.t.Context(), giveUp)
	sh.t.Cleanup(cancel)
	j := &job{t: sh.t, cmd: exec.CommandContext(ctx, os.Args[0], args...), done: make(chan struct{})}
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "ONEHOP_") {
			j.cmd.Env = append(j.cmd.Env, v)
		}
	}
	// Nothing listens on port 0, so no test can reach a cluster on the default port.
	j.cmd.Env = append(j.cmd.Env, asCommand+"=1", "GORACE=atexit_sleep_ms=0", "ONEHOP_SEEDS=127.0.0.1:0", "ONEHOP_LISTEN=127.0.0.1:0", "ONEHOP_PORT=0")
	j.cmd.Env = append(j.cmd.Env, sh.env...)
	j.cmd.Stdout, j.cmd.Stderr = &j.stdout, &j.stderr
	return j
}

func (j *job) start() *job {
	j.t.Helper()
	if err := j.cmd.Start(); err != nil {
		j.t.Fatal(err)
	}
	go func() {
		defer close(j.done)
		_ = j.cmd.Wait() // exits reports the status
	}()
	j.t.Cleanup(func() { <-j.done })
	return j
}

func (sh shell) run(args ...string) *job { return sh.prepare(args...).start() }

func (sh shell) feed(stdin io.Reader, args ...string) *job {
	j := sh.prepare(args...)
	j.cmd.Stdin = stdin
	return j.start()
}

func (j *job) fail(format string, args ...any) {
	j.t.Helper()
	j.t.Logf("demo-node %.200q\nstdout: %.2000s\nstderr: %.4000s", j.cmd.Args[1:], &j.stdout, &j.stderr)
	j.t.Fatalf(format, args...)
}

// exits waits for the job to end with a status, having said these things on
// standard error, and returns its standard output.
func (j *job) exits(status int, messages ...string) string {
	j.t.Helper()
	<-j.done
	if got := j.cmd.ProcessState.ExitCode(); got != status {
		j.fail("got exit status %d, want %d", got, status)
	}
	for _, message := range messages {
		if !strings.Contains(j.stderr.String(), message) {
			j.fail("standard error lacks %q", message)
		}
	}
	return j.stdout.String()
}

// prints waits for the job to succeed with exactly this output.
func (j *job) prints(want string) {
	j.t.Helper()
	if j.exits(exitDone) != want {
		j.fail("want the output %.200q", want)
	}
}

// await waits for a pattern in the job's output, and returns its submatches.
func (j *job) await(pattern string) []string {
	j.t.Helper()
	re := regexp.MustCompile(pattern)
	for ended := false; ; {
		if match := re.FindStringSubmatch(j.stdout.String() + j.stderr.String()); match != nil {
			return match
		} else if ended {
			j.fail("it ended without printing %q", pattern)
		}
		select {
		case <-j.done:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// serve starts a node, and returns it with a shell whose seed it is.
func serve(t *testing.T, name string, args ...string) (node *job, sh shell, addr string) {
	t.Helper()
	node = shell{t: t}.run(append([]string{"serve", "--name", name}, args...)...)
	addr = node.await(`listening at (\S+)\n`)[1]
	return node, shell{t, []string{"ONEHOP_SEEDS=" + addr}}, addr
}

// oneNode founds a cluster of one node in memory.
func oneNode(t *testing.T) shell {
	t.Helper()
	_, sh, _ := serve(t, "a", "--store", "memory")
	sh.run("init").exits(exitDone)
	return sh
}

func (sh shell) settled(nodes string) admin.Status {
	sh.t.Helper()
	var status admin.Status
	if err := json.Unmarshal([]byte(sh.run("status", "--json", "--wait", "90s", "--nodes", nodes).exits(exitDone)), &status); err != nil || !status.Settled {
		sh.t.Fatalf("got status %+v, %v", status, err)
	}
	return status
}
