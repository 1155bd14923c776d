//go:build unix

package main

import "testing"

func TestChaos(t *testing.T) {
	if testing.Short() {
		t.Skip("runs a storm in real time")
	}
	t.Parallel()
	tmp := t.TempDir()
	sh := shell{t, []string{"TMPDIR=" + tmp}}
	sh.run("chaos", "--duration", "1s").exits(exitUsage, "--duration")
	j := sh.run("chaos", "--duration", shortestChaos.String(), "--seed", "7", "--nodes", "3")
	j.exits(exitDone, "calls/s")
	j.await(`PASS, seed 7: [1-9]\d* calls`)
	if leftovers(t, tmp) > 0 {
		t.Error("chaos left files behind")
	}
}
