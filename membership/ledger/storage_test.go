package ledger

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onehop-go/onehop/ring"
)

const testLog = testDir + "/" + logName

func sendNowhere(context.Context, ring.NodeID, [][]byte) error { return nil }

func openAlone(fs vfs.FS) (*Ledger, error) {
	return Open(Config{ID: 1, FS: fs, Dir: testDir, Send: sendNowhere})
}

func readLog(t testing.TB, fs vfs.FS) []byte {
	t.Helper()
	file, err := fs.Open(testLog)
	must(t, err)
	data, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	return data
}

func diskWithLog(t testing.TB, data []byte) vfs.FS {
	t.Helper()
	fs := vfs.NewMem()
	must(t, fs.MkdirAll(testDir, 0o750))
	file, err := fs.Create(testLog, vfs.WriteCategoryUnspecified)
	must(t, err)
	must(t, errors.Join(writeAndSync(file, slices.Clone(data), 0), file.Close()))
	return fs
}

// sampleLogs returns one log at epoch 2, at epoch 3, and then closed.
func sampleLogs(t testing.TB) (second, third, closed []byte) {
	t.Helper()
	fs := vfs.NewMem()
	l, err := openAlone(fs)
	must(t, err)
	must(t, l.Found(founding(t, testCluster)))
	must(t, l.Propose(t.Context(), edited(t, l.Topology(), alter(1, reboot))))
	second = readLog(t, fs)
	must(t, l.Propose(t.Context(), edited(t, l.Topology(), alter(1, reboot))))
	third = readLog(t, fs)
	must(t, l.Close())
	return second, third, readLog(t, fs)
}

func TestTornTailIsDropped(t *testing.T) {
	second, third, _ := sampleLogs(t)
	for size := len(second); size < len(third); size++ {
		for _, tail := range [][]byte{nil, make([]byte, len(third)-size)} {
			fs := diskWithLog(t, slices.Concat(third[:size], tail))
			for range 2 {
				l, err := openAlone(fs)
				must(t, err)
				if epoch := l.Topology().Epoch(); epoch < 2 {
					t.Errorf("cut at byte %d: epoch %d", size, epoch)
				}
				must(t, l.Propose(t.Context(), edited(t, l.Topology(), alter(1, reboot))))
				must(t, l.Close())
			}
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	second, third, closed := sampleLogs(t)
	for name, tc := range map[string]struct {
		log     []byte
		vouched int
	}{"after a crash": {third, len(second)}, "after Close": {closed, len(third)}} {
		for at := range tc.vouched {
			data := slices.Clone(tc.log)
			data[at] ^= 0x10
			if _, _, err := parseLog(data); err == nil {
				t.Fatalf("%s: a flipped bit in byte %d went unnoticed", name, at)
			}
		}
	}
}

func TestUnusableLogIsRefusedUntouched(t *testing.T) {
	_, _, closed := sampleLogs(t)
	newer, damaged := slices.Clone(closed), slices.Clone(closed)
	newer[preambleBytes-1]++
	damaged[len(damaged)/2]++
	for want, tc := range map[string]struct {
		id  ring.NodeID
		log []byte
	}{
		"format 2":        {1, newer},
		"bad checksum":    {1, damaged},
		"does not begin":  {1, []byte{}},
		"belongs to node": {2, closed},
	} {
		fs := diskWithLog(t, tc.log)
		if _, err := Open(Config{ID: tc.id, FS: fs, Dir: testDir, Send: sendNowhere}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if names, err := fs.List(testDir); err != nil || len(names) != 1 || !bytes.Equal(readLog(t, fs), tc.log) {
			t.Errorf("%s: the folder was changed", want)
		}
	}
}

func TestCompactionBoundsTheLog(t *testing.T) {
	t.Run("by entries", func(t *testing.T) {
		inBubble(t, func(c *cluster) {
			c.form(3)
			c.kill(3)
			var last *ring.Topology
			for range compactAfterEntries + 20 {
				last = c.change(alter(1, reboot))
			}
			if _, records, err := parseLog(readLog(c.t, c.host(1).disk)); err != nil || len(records) > 100 {
				c.t.Errorf("the log has %d records (%v)", len(records), err)
			}
			c.start(3)
			c.wantEpoch(time.Second, last.Epoch(), 3)
			c.kill(1, 2, 3)
			c.start(1, 2, 3)
			c.wantEpoch(0, last.Epoch(), 1, 2, 3)
		})
	})
	t.Run("by bytes", func(t *testing.T) {
		inBubble(t, func(c *cluster) {
			c.form(1)
			rebootCrowd := func(d *ring.Draft) { // large entries; the members leave, so as to need no votes
				for id := range ring.NodeID(100) {
					alter(2+id, func(m *ring.Member) {
						m.Phase, m.Zone, m.Addr = ring.Leaving, strings.Repeat("z", 64), strings.Repeat("h", 190)+":7101"
						m.Boot++
					})(d)
				}
			}
			for proposals, size := 0, 0; ; proposals++ {
				whole, err := c.change(rebootCrowd).Since(0).MarshalBinary()
				must(c.t, err)
				grown := peek(c, 1, func(n *node) int { return n.store.file.size })
				if grown > compactAfterBytes+2*len(whole) || proposals > compactAfterEntries/2 {
					c.t.Fatalf("the log has %d bytes after %d proposals", grown, proposals)
				}
				if grown < size {
					return
				}
				size = grown
			}
		})
	})
}

// The disk fails at its first operation, then at its second, and so on. Each time the power is cut too.
func TestFailureAtEveryDiskOperation(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	first := founding(t, testCluster)
	for failAt, finished := 1, false; !finished; failAt++ {
		disk, ops := vfs.NewCrashableMem(), 0
		fs := errorfs.Wrap(disk, errorfs.InjectorFunc(func(errorfs.Op) error {
			if ops++; ops >= failAt {
				return errorfs.ErrInjected
			}
			return nil
		}))
		var shown uint64
		var err error
		for _, step := range []func(*Ledger) error{
			func(l *Ledger) error { return l.Found(first) },
			func(l *Ledger) error { return l.Propose(t.Context(), edited(t, l.Topology(), alter(1, reboot))) },
			func(l *Ledger) error { return l.Found(edited(t, l.Topology(), (*ring.Draft).NextGeneration)) },
		} {
			var l *Ledger
			if l, err = openAlone(fs); err != nil {
				break
			}
			stepErr := step(l)
			err = errors.Join(stepErr, l.Close())
			if shown = l.Topology().Epoch(); stepErr != nil && (!errors.Is(l.Err(), errorfs.ErrInjected) || l.Leader() != 0) {
				t.Fatalf("operation %d: after %v, Err is %v and the leader %v", failAt, stepErr, l.Err(), l.Leader())
			}
			if err != nil {
				break
			}
		}
		if finished = err == nil; !finished && !errors.Is(err, errorfs.ErrInjected) {
			t.Fatalf("operation %d: %v", failAt, err)
		}
		for _, percent := range []int{0, 50, 100} {
			l, err := openAlone(disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rng}))
			must(t, err)
			if got := l.Topology().Epoch(); got < shown {
				t.Errorf("operation %d: epoch %d after the cut, %d before", failAt, got, shown)
			}
			must(t, l.Close())
		}
	}
}

func TestOthersCarryOnWhenTheLeadersDiskFails(t *testing.T) {
	inBubble(t, func(c *cluster) {
		c.form(3)
		l := c.node(1)
		before, changed := l.Topology(), l.Changed()
		c.host(1).broken.Store(true)
		if err := l.Propose(c.t.Context(), edited(c.t, before, alter(2, reboot))); !errors.Is(err, errorfs.ErrInjected) {
			c.t.Errorf("Propose on a failed disk: %v", err)
		}
		<-changed
		if l.Err() == nil || l.Leader() != 0 || l.Topology() != before {
			c.t.Errorf("error %v, leader %v, epoch %d", l.Err(), l.Leader(), l.Topology().Epoch())
		}
		c.change(alter(3, reboot))
	})
}

func TestRealFiles(t *testing.T) {
	cfg := Config{ID: 1, Dir: vfs.Default.PathJoin(t.TempDir(), "a", "b"), Send: sendNowhere}
	l, err := Open(cfg)
	must(t, err)
	must(t, l.Found(founding(t, testCluster)))
	must(t, l.Propose(t.Context(), edited(t, l.Topology(), alter(1, reboot))))
	must(t, l.Close())
	l, err = Open(cfg)
	must(t, err)
	if got := l.Topology().Epoch(); got != 2 {
		t.Errorf("epoch %d, want 2", got)
	}
	must(t, l.Close())
}

func FuzzOpen(f *testing.F) {
	second, third, closed := sampleLogs(f)
	for _, log := range [][]byte{second, third, closed} {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fs := diskWithLog(t, data)
		if l, err := openAlone(fs); err == nil {
			must(t, l.Close())
		} else if !bytes.Equal(readLog(t, fs), data) {
			t.Errorf("a log refused with %v was changed", err)
		}
	})
}
