package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/transport"
)

func TestWrongUsageSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                            "Try it",
		"table":                       "table create",
		"stauts":                      "status",
		"get":                         "<key>",
		"get k --sedes x":             "--seeds",
		"get k -5":                    "-5",
		"get k --seeds localhost":     "HOST:PORT",
		"put k v --ttl 0s":            "--ttl",
		"incr k 1.5":                  "whole number",
		"import file":                 "--key",
		"serve --name a":              "--data",
		"serve --name a --store tape": "memory",
		"init --replicas 0":           "--replicas",
		"init --strategy modulo":      "ketama",
		"init --partitions 8":         "fixed",
		"table create t --replicas 0": "table create --help",
		"table create t --split-at k": "range",
		"rebalance throttle -5":       `"-5" is not a positive size`,
		"rebalance mode off":          "manual",
		"up --nodes 0":                "--nodes",
		"up --port 65535":             "--port",
		"bench --callers 0":           "--callers",
		"demo --input orders.json":    "--key",
		"serve --store memory --name " + strings.Repeat("n", 65): "64",
	} {
		if out := (shell{t: t}).run(strings.Fields(line)...).exits(exitUsage, want); out != "" {
			t.Errorf("%q printed %q to standard output", line, out)
		}
	}
}

func TestHelpNamesTheVariables(t *testing.T) {
	t.Parallel()
	if help := (shell{t: t}).run("help", "serve").exits(exitDone); !strings.Contains(help, "$ONEHOP_DRAIN_TIMEOUT") {
		t.Errorf("got %s", help)
	}
}

func TestCommandsBeforeThereIsACluster(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"get k", "export", "status", "status --wait 100ms", "init --timeout 100ms", "leave a", "recover", "table drop t", "rebalance"} {
		shell{t: t}.run(strings.Fields(line)...).exits(exitFailed, "127.0.0.1:0")
	}
	_, unfounded, _ := serve(t, "a", "--store", "memory")
	unfounded.run("put", "k", "v").exits(exitFailed, "init")
	unfounded.run("init", "--strategy", "jump").exits(exitDone)
	if got := unfounded.settled("1").Tables[0].Strategy; got != "jump" {
		t.Errorf("founded with %s, want jump", got)
	}
}

func TestVersionNamesTheBuildAndItsFormats(t *testing.T) {
	t.Parallel()
	sh := shell{t, []string{"ONEHOP_VERSION=1.2"}} // as an image may set it; it asks for nothing
	version := sh.run("--version").exits(exitDone)
	if !strings.Contains(version, runtime.GOOS) || !strings.Contains(version, fmt.Sprint("wire protocol ", transport.Version)) {
		t.Errorf("got %s", version)
	}
	sh.run("version").prints(version)
}

func TestHelpIntoAClosedPipe(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	orFatal(t, err)
	defer w.Close()
	orFatal(t, r.Close())
	j := shell{t: t}.prepare("--help")
	j.cmd.Stdout = w
	j.start().exits(exitDone)
}

func TestSlipsOnARunningCluster(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	run := func(line string) *job { return sh.run(strings.Fields(line)...) }
	run("--timeout 1m table --strategy range create --split-at m t").prints("created table t\n")
	run("--table t put --if-absent k -5 --sort-key -1").exits(exitDone)
	run("get k --table t").exits(exitFailed, "not found", "--sort-key")
	run("del k --table t").exits(exitDone, "--sort-key")
	run("get k --table t --sort-key -1").prints("-5")
	run("index list --table nope").exits(exitFailed, "no table")

	addr := sh.settled("1").Nodes[0].Addr
	run("proxy --listen "+addr).exits(exitFailed, "choose another")
	run("up --admin "+addr).exits(exitFailed, "choose another")
	for line, want := range map[string]string{
		"locate k --json":       `[{"name":"a","addr":"` + addr + `"}]`,
		"table ranges t --json": `[{"from":"","to":"m","holders":["a"],"pinned":false},{"from":"m","to":"","holders":["a"],"pinned":true}]`,
	} {
		if got := strings.Join(strings.Fields(run(line).exits(exitDone)), ""); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	var results []benchResult
	orFatal(t, json.Unmarshal([]byte(run("bench --json --duration 100ms --keys 10 --callers 1").exits(exitDone)), &results))
	if len(results) != 2 || results[1].Call != "get" {
		t.Errorf("got %+v", results)
	}
}

func TestDashboardPortIsNoSeed(t *testing.T) {
	t.Parallel()
	dashboard := httptest.NewServer(http.NotFoundHandler())
	defer dashboard.Close()
	for _, args := range [][]string{{"status"}, {"get", "k"}} {
		shell{t: t}.run(append(args, "--timeout", "2500ms", "--seeds", dashboard.Listener.Addr().String())...).exits(exitFailed, "the port of a dashboard")
	}
}

func TestAWaitShowsASignOfLife(t *testing.T) {
	t.Parallel()
	j := shell{t: t}.run("status", "--wait", "1h")
	j.await("waiting up to 1h0m0s for the cluster at 127.0.0.1:0 to settle")
	orFatal(t, j.cmd.Process.Kill())
}
