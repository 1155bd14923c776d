package main

import (
	"os/exec"
	"testing"
	"testing/synctest"
	"time"
)

func TestReplicatedPeersAnswerRightly(t *testing.T) {
	for program, sys := range map[string]*system{"valkey-server": valkeySynced, "etcd": etcd} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil || testing.Short() {
				t.Skipf("it needs %s on PATH, and does not run under -short", program)
			}
			l, err := newLab(settings{dir: t.TempDir(), valkeyIOThreads: 1})
			if err != nil {
				t.Fatal(err)
			}
			defer l.close()
			c, err := l.fresh(t.Context(), testData, sys)
			if err != nil {
				t.Fatal(err, l.lastWords())
			}
			for _, who := range c.contenders {
				if _, err := (load{op: mixed, callers: 8, data: testData}).round(t.Context(), who.conn, 20*time.Millisecond); err != nil {
					t.Error(who.name(), err)
				}
			}
		})
	}
}

func TestAGroupedPutWaitsForItsOwnGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, delay = 2 * maxGroup, time.Millisecond
		s, err := load{op: put, callers: callers, data: testData}.round(t.Context(), newGrouper(loadedFake(t, delay), 1), 20*delay)
		if most := maxGroup / delay.Seconds(); err != nil || s.rate > most || s.rate < most/4 {
			t.Errorf("got %+v, where a group a millisecond is %v a second: %v", s, most, err)
		}
	})
}
