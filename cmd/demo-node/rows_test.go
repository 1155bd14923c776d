package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/transport/protocol"
)

func TestRows(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	sh.run("init").prints("the cluster is already founded; nothing changed\n")

	sh.run("put", "greeting", "héllo").prints("")
	sh.run("put", "greeting", "other", "--if-absent").exits(exitFailed)
	sh.run("get", "greeting").prints("héllo")
	sh.run("incr", "greeting").exits(exitFailed)
	sh.run("del", "greeting").prints("")
	sh.run("del", "greeting").prints("")
	sh.run("get", "greeting").exits(exitFailed, "not found")

	sh.run("incr", "-1").prints("1\n")
	sh.run("incr", "-1", "-5", "--timeout", "1m").prints("-4\n")

	sh.feed(strings.NewReader("\x00\xff\n"), "put", "--", "-bytes", "-").prints("")
	sh.run("get", "--", "-bytes").prints("\x00\xff\n")
	sh.feed(strings.NewReader(strings.Repeat("x", protocol.MaxValue+1)), "put", "big", "-").exits(exitFailed, "16 MiB")
	sh.run("get", strings.Repeat("k", protocol.MaxKey+1)).exits(exitFailed)

	sh.run("put", "doc", `{"b": 1, "a": [2.0]}`, "--document").prints("")
	sh.run("get", "doc").prints(`{"b":1,"a":[2.0]}` + "\n")

	if owner := sh.run("locate", "doc").exits(exitDone); !strings.HasPrefix(owner, "a 127.0.0.1:") {
		t.Errorf("located at %q", owner)
	}

	sh.run("put", "brief", "v", "--ttl", "1ms").prints("")
	for {
		get := sh.run("get", "brief")
		if <-get.done; get.stdout.String() != "v" {
			get.exits(exitFailed, "not found")
			break
		}
	}
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestImportAndExport(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	var want strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&want, `{"id":%d,"big":18446744073709551615,"name":"名前"}`+"\n", i)
	}
	file := filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(file, []byte(`{"id":7,"stale":true}`+"\n"+want.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	sh.run("import", file, "--key", "id").prints("5001 rows stored (1 replaced an existing row)\n")
	sh.run("import", file, "--key", "id").prints("5001 rows stored (5001 replaced an existing row)\n")

	sh.feed(strings.NewReader("{\"id\":\"x\"}\n{}\n{\"id\":\"y\"}"), "import", "-", "--key", "id").exits(exitFailed, "line 2", "1 row stored")
	if got := sh.feed(strings.NewReader("[]"), "import", "-", "--key", "id").exits(exitDone, "standard input has no records"); got != "nothing was stored (0 rows)\n" {
		t.Errorf("an import of no records printed %q", got)
	}
	want.WriteString(`{"id":"x"}` + "\n")

	sh.run("put", "plain", "bytes").prints("")
	if got := sh.run("export").exits(exitDone, `1 row of plain bytes`, `"plain"`); !slices.Equal(sortedLines(got), sortedLines(want.String())) {
		t.Errorf("the export differs from the input: %.300s", got)
	}
	if got := sortedLines(sh.run("export", "--all").exits(exitDone)); len(got) != 5002 || !slices.Contains(got, `{"key":"plain","value":"bytes"}`+"\n") {
		t.Errorf("got %d rows, want 5002 with the plain one", len(got))
	}

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	unread := sh.prepare("export")
	unread.cmd.Stdout = writer
	if unread.start().exits(exitDone); unread.stderr.String() != "" {
		unread.fail("a closed pipe is worth no message")
	}
}

func TestBenchLeavesNoRows(t *testing.T) {
	t.Parallel()
	sh := oneNode(t)
	for _, batch := range []string{"1", "10"} {
		out := sh.run("bench", "--duration", "400ms", "--keys", "100", "--callers", "4", "--batch", batch).exits(exitDone)
		if !regexp.MustCompile(`\nput .* 0\nget .* 0\n$`).MatchString(out) {
			t.Errorf("got %s", out)
		}
	}
	sh.run("export", "--all").prints("")
}
