package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/ring/plan"
)

func TestPlanReproducesTheTextbook(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"plan --nodes 10 --integers 1005":         "mod 10: node 5 has {1005}\nmod 11: node 4 has {1005}\n",
		"plan --nodes 10 --add 2 --integers 1005": "mod 12: node 9 has {1005}\n",
		"plan --nodes 3 --integers 1 2 3 4 5 6":   "mod 3: node 0 has {3,6}, node 1 has {1,4}, node 2 has {2,5}\nmod 4: node 0 has {4},",
	} {
		if got := (shell{t: t}).run(strings.Fields(line)...).exits(exitDone); !strings.Contains(got, want) {
			t.Errorf("%s printed\n%s\nwant %q", line, got, want)
		}
	}
}

func TestPlanReadsKeysAndWritesJSONAndAPage(t *testing.T) {
	t.Parallel()
	sh, page := shell{t: t}, filepath.Join(t.TempDir(), "plan.html")
	keys := strings.NewReader("\ufeffkey,bytes\r\nsmall,10\r\n\r\nlarge,30\r\n")
	out := sh.feed(keys, "plan", "--nodes", "4", "--remove", "1", "--keys", "-", "--json", "--html", page).exits(exitDone, "key,bytes")
	var report plan.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.After != 3 || report.Heaviest[0].Share != 0.75 {
		t.Errorf("got %s, %v", out, err)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "<td>large</td>") {
		t.Errorf("the page is %s, %v", html, err)
	}

	sh.feed(strings.NewReader("7\nseven\n"), "plan", "--keys", "-", "--integers").exits(exitFailed, "standard input: line 2")
	sh.run("plan", "--add", "1", "--remove", "1").exits(exitUsage, "--remove")
	sh.run("plan", "--nodes", "2", "--remove", "2").exits(exitUsage, "keep at least one")
}
