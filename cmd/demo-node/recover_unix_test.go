//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
)

// drill is a cluster of processes, on which to follow docs/recovery.md.
type drill struct {
	shell
	seed  string // node a, which survives
	dir   string
	nodes map[string]*job
	rows  []string
}

func newDrill(t *testing.T, replicas string) *drill {
	if testing.Short() {
		t.Skip("it runs several processes")
	}
	t.Parallel()
	d := &drill{dir: t.TempDir(), nodes: map[string]*job{}}
	d.nodes["a"], d.shell, d.seed = serve(t, "a", "--data", d.path("a"))
	d.start("b")
	d.start("c")
	d.run("init", "--replicas", replicas).exits(exitDone)
	d.settled("3")
	d.feed(numbered(300), "import", "-", "--key", "id").exits(exitDone)
	d.rows = d.allRows("default")
	return d
}

func (d *drill) path(name string) string { return filepath.Join(d.dir, name) }

func (d *drill) start(name string) {
	d.nodes[name], _, _ = serve(d.t, name, "--data", d.path(name), "--join", d.seed)
}

func (d *drill) stop(sig os.Signal, names ...string) {
	for _, name := range names {
		d.nodes[name].signal(sig)
	}
	for _, name := range names {
		<-d.nodes[name].done
	}
}

func (d *drill) wantAllRows() {
	d.t.Helper()
	if got := d.allRows("default"); !slices.Equal(got, d.rows) {
		d.t.Errorf("got %d rows, want the %d as they were", len(got), len(d.rows))
	}
}

func TestRunbookForALostMajority(t *testing.T) {
	d := newDrill(t, "3")
	d.stop(os.Kill, "b", "c")
	d.run("put", "0", "x", "--timeout", "200ms", "--if-absent").exits(exitFailed)
	if plan := d.run("recover").exits(exitFailed, "nothing changed"); !strings.Contains(plan, "lost the majority") || !strings.Contains(plan, "(b, c) and no rows") {
		t.Errorf("got the plan %q", plan)
	}
	d.run("recover", "--yes").exits(exitDone)
	d.settled("1")
	d.wantAllRows()

	// One is replaced, and one turns up after all, with a row that is stale by then.
	d.run("del", "7").prints("")
	d.rows = d.allRows("default")
	orFatal(t, os.RemoveAll(d.path("b")))
	d.start("b")
	d.start("c")
	d.settled("3")
	d.wantAllRows()
}

func TestRunbookForALostLastCopy(t *testing.T) {
	d := newDrill(t, "1")
	d.run("backup", d.path("backup")).exits(exitDone)
	d.stop(os.Kill, "c")
	orFatal(t, os.RemoveAll(d.path("c")))

	// Nothing passes the loss off as an empty range.
	d.run("backup", d.path("partial"), "--timeout", "500ms").exits(exitFailed, "no backup was made")
	d.run("leave", "c").exits(exitFailed, "last copy")
	if plan := d.run("recover").exits(exitFailed, "nothing changed"); !strings.Contains(plan, "(c) and the last up-to-date copy") {
		t.Errorf("got the plan %q", plan)
	}
	d.run("recover", "--yes").exits(exitDone)
	d.start("c")
	d.settled("3")
	if left := len(d.allRows("default")); left == 0 || left == len(d.rows) {
		t.Errorf("%d rows of %d are left", left, len(d.rows))
	}
	d.run("restore", d.path("backup"), "--keep-existing").exits(exitDone)
	d.wantAllRows()
}

func TestRecoverRebuildsAGlobalIndexThatLostEntries(t *testing.T) {
	d := newDrill(t, "1")
	d.run("index", "create", "by_id", "--table", "default", "--field", "id", "--global").exits(exitDone)
	d.run("backup", d.path("backup")).exits(exitDone)
	cluster := admin.Cluster{Seeds: []string{d.seed}}
	c, err := cluster.Dial(t.Context())
	orFatal(t, err)
	defer c.Close()
	entries := func() *client.Client { return c.Table(fmt.Sprint("index#", c.Topology().Indexes()[0].ID)) }

	// The survivor is a node that holds none of the entries.
	survivor := c.Topology().Members()[0]
	if survivor.Name == entries().Owner("").Name {
		survivor = c.Topology().Members()[1]
	}
	d.stop(os.Kill, slices.DeleteFunc([]string{"a", "b", "c"}, func(name string) bool { return name == survivor.Name })...)
	d.shell = shell{t, []string{"ONEHOP_SEEDS=" + survivor.Addr}}
	d.run("recover", "--yes").exits(exitDone)
	d.run("restore", d.path("backup"), "--keep-existing").exits(exitDone)
	d.wantAllRows()

	orFatal(t, c.Refresh(t.Context()))
	n := 0
	for _, err := range entries().Scan(t.Context()) {
		orFatal(t, err)
		n++
	}
	if n != len(d.rows) {
		t.Errorf("the index has %d entries for %d rows", n, len(d.rows))
	}
}

func TestFolderFromBeforeARestartIsRefused(t *testing.T) {
	d := newDrill(t, "3")
	d.stop(syscall.SIGTERM, "c")
	orFatal(t, os.CopyFS(d.path("snapshot"), os.DirFS(d.path("c"))))
	d.start("c")
	d.settled("3")
	d.stop(syscall.SIGTERM, "c")
	d.run("serve", "--name", "c", "--data", d.path("snapshot"), "--join", d.seed).exits(exitFailed, "older than the cluster has seen it")
	d.wantAllRows()
}
