package main

import (
	"strings"
	"testing"
)

func TestWrongUsageSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                            "--help",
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
