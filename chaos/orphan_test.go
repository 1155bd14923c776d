//go:build unix

package chaos_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/onehop-go/onehop/chaos"
	"github.com/onehop-go/onehop/chaos/chaostest"
)

// A panic in another goroutine runs none of the test's deferred calls, so the
// nodes, frozen or not, have to clear up by themselves.
func TestNodesEndWithAPanickingParent(t *testing.T) {
	const doomed = "CHAOS_TEST_PANIC"
	if os.Getenv(doomed) != "" {
		chaostest.Spawn(t, chaos.Options{Nodes: 2}, func(_ *testing.T, c *chaos.Cluster) {
			c.Freeze("n2")
			go panic(fmt.Sprintf("nodes at %s and %s", c.Addr("n1"), c.Addr("n2")))
			select {}
		})
	}
	tmp := t.TempDir()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), doomed+"=1", "TMPDIR="+tmp)
	out, _ := parent.CombinedOutput()
	addrs := regexp.MustCompile(`nodes at (\S+) and (\S+)`).FindStringSubmatch(string(out))
	if addrs == nil {
		t.Fatalf("the parent did not get as far as its panic:\n%s", out)
	}
	remains := func() []string {
		left, _ := filepath.Glob(filepath.Join(tmp, "*"))
		for _, addr := range addrs[1:] {
			if listener, err := net.Listen("tcp", addr); err != nil {
				left = append(left, addr)
			} else {
				_ = listener.Close()
			}
		}
		return left
	}
	for deadline := time.Now().Add(20 * time.Second); len(remains()) > 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %v", remains())
		}
	}
}
