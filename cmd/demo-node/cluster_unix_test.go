//go:build unix

package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (j *job) signal(sig os.Signal) *job {
	j.t.Helper()
	if err := j.cmd.Process.Signal(sig); err != nil {
		j.t.Fatal(err)
	}
	return j
}

func TestNodesJoinAndLeave(t *testing.T) {
	t.Parallel()
	a, sh, addr := serve(t, "a", "--store", "memory")
	b, _, _ := serve(t, "b", "--store", "memory", "--join", addr)
	_, last, _ := serve(t, "c", "--store", "memory", "--join", addr, "--zone", "east")
	sh.run("init", "--replicas", "1").exits(exitDone)
	if status := sh.settled("3"); status.Nodes[2].Zone != "east" || status.Tables[0].Replicas != 1 {
		t.Errorf("got %+v", status)
	}
	sh.run("status", "--nodes", "2").exits(exitFailed, "3 nodes up")
	sh.feed(strings.NewReader(`{"k":1}{"k":2}{"k":3}{"k":4}{"k":5}{"k":6}`), "import", "-", "--key", "k").exits(exitDone)

	shell{t: t}.run("serve", "--name", "d", "--store", "memory", "--listen", addr).exits(exitFailed, addr, "--listen")
	sh.run("leave", "nobody").exits(exitFailed, "nobody")
	sh.run("leave", "b").exits(exitDone)
	b.exits(exitDone, "has left")
	a.signal(syscall.SIGTERM).exits(exitDone)

	last.settled("1")
	if rows := last.run("export").exits(exitDone); strings.Count(rows, "\n") != 6 {
		t.Errorf("the last node holds %q, want all six rows", rows)
	}
}

func TestRecoverActsOnlyWhenTold(t *testing.T) {
	t.Parallel()
	_, sh, addr := serve(t, "a", "--data", t.TempDir())
	b, _, _ := serve(t, "b", "--data", t.TempDir(), "--join", addr)
	c, _, _ := serve(t, "c", "--data", t.TempDir(), "--join", addr)
	sh.run("init").exits(exitDone)
	sh.settled("3")
	sh.run("put", "k", "v").prints("")
	sh.run("recover").await("nothing to recover")

	b.signal(os.Kill)
	c.signal(os.Kill)
	<-b.done
	<-c.done
	if plan := sh.run("recover").exits(exitFailed, "--yes"); !strings.Contains(plan, "(b, c)") {
		t.Errorf("got the plan %q", plan)
	}
	sh.run("recover", "--yes").exits(exitDone)
	sh.settled("1")
	sh.run("get", "k").prints("v")
}

func TestUpOutlivesANodeAndResumes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func() (*job, shell) {
		up := shell{t: t}.run("up", "--data", dir)
		up.await("is ready")
		return up, shell{t, []string{"ONEHOP_SEEDS=" + up.await(`node1 +(\S+) +\d+\n`)[1]}}
	}
	pid := func(up *job, name string) int {
		pid, err := strconv.Atoi(up.await(name + ` +\S+ +(\d+)\n`)[1])
		if err != nil {
			t.Fatal(err)
		}
		return pid
	}

	up, sh := start()
	shell{t: t}.run("up", "--data", dir).exits(exitFailed, "node1 did not start")
	if err := syscall.Kill(pid(up, "node2"), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	up.await("node2 has ended")
	sh.run("put", "k", "v").prints("")
	up.signal(os.Interrupt).exits(exitDone)
	if syscall.Kill(pid(up, "node1"), 0) == nil {
		t.Error("node1 outlived up")
	}

	shell{t: t}.run("up", "--data", dir, "--nodes", "2").exits(exitFailed, "holds 3 nodes")
	up, sh = start()
	sh.run("get", "k").prints("v")
	sh.run("leave", "node1").exits(exitDone)
	up.await("node1 has ended")
	up.signal(syscall.SIGTERM).exits(exitDone, "continuing")

	up, sh = start() // node1 is blank now, and must not found a second cluster
	sh.run("get", "k").prints("v")
	up.signal(syscall.SIGTERM).exits(exitDone, "continuing")
}

func TestInterruptingAnImportThatWaitsForInput(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	defer reader.Close()
	importing := sh.feed(reader, "import", "-", "--key", "id")
	// More than a pipe holds, so the command is reading once this returns.
	if _, err := writer.WriteString(strings.Repeat("\n", 1<<20)); err != nil {
		t.Fatal(err)
	}
	importing.signal(os.Interrupt).exits(exitFailed, "interrupted; nothing was stored")
}

func leftovers(t *testing.T, dir string) int {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// demo runs the demo on a few records, with a temporary folder of its own.
func demo(t *testing.T, args ...string) (j *job, tmp string) {
	t.Helper()
	var records strings.Builder
	for i := range 500 {
		records.WriteString(`{"n":` + strconv.Itoa(i) + `}`)
	}
	tmp = t.TempDir()
	return shell{t, []string{"TMPDIR=" + tmp}}.feed(strings.NewReader(records.String()), append([]string{"demo", "--input", "-"}, args...)...), tmp
}

func TestDemo(t *testing.T) {
	j, tmp := demo(t, "--key", "n")
	j.exits(exitDone)
	j.await(`(?s)ketama.*node4 joins.*hash mod N.*SIGKILL.*500 rows as loaded.*OK`)
	if leftovers(t, tmp) > 0 {
		t.Error("the demo left files behind")
	}
	j, _ = demo(t, "--key", "absent")
	j.exits(exitFailed, "line 1", `"absent"`)
}

func TestDemoInterruptedWhileLoadingGivesNoAdviceOnImports(t *testing.T) {
	t.Parallel()
	j := shell{t: t}.run("demo")
	j.await("Started")
	j.signal(syscall.SIGINT).exits(exitFailed, "interrupted\n")
}

func TestDemoTidiesUpWhenCutShort(t *testing.T) {
	t.Parallel()
	for sig, status := range map[syscall.Signal]int{syscall.SIGINT: exitFailed, syscall.SIGKILL: -1} {
		j, tmp := demo(t, "--key", "n")
		j.await("Nothing changes")
		j.signal(sig).exits(status)
		// After SIGKILL it falls to the nodes, as the last thing they do.
		for deadline := time.Now().Add(giveUp); leftovers(t, tmp) > 0; time.Sleep(10 * time.Millisecond) {
			if sig != syscall.SIGKILL || time.Now().After(deadline) {
				t.Fatalf("%v: the demo left files behind", sig)
			}
		}
	}
}

func TestACommandWaitsForASlowNode(t *testing.T) {
	t.Parallel()
	node, sh, _ := serve(t, "a", "--store", "memory")
	sh.run("init").exits(exitDone)
	node.signal(syscall.SIGSTOP)
	jobs := []*job{sh.run("put", "k", "v", "--timeout", "1m"), sh.run("status", "--timeout", "1m")}
	for _, j := range jobs {
		j.await("waiting up to 1m0s for an answer")
	}
	node.signal(syscall.SIGCONT)
	for _, j := range jobs {
		j.exits(exitDone)
	}
}
