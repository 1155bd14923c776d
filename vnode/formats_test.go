package vnode_test

import (
	"archive/tar"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/client/query"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

func unpackFolders(t *testing.T, archive string) vfs.FS {
	file := sure(os.Open(archive))
	defer file.Close()
	fs, entries := vfs.NewMem(), tar.NewReader(bzip2.NewReader(file))
	for {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return fs
		case err != nil:
		case entry.Typeflag == tar.TypeDir:
			err = fs.MkdirAll(entry.Name, 0o700)
		default:
			f := sure(fs.Create(entry.Name, vfs.WriteCategoryUnspecified))
			_, err = io.Copy(f, entries)
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Each archive holds the folders of three nodes that were killed. Never make
// one anew: every later version must open it.
func TestFoldersOfEveryFormatOpenWhole(t *testing.T) {
	const century = 876000 * time.Hour
	for archive, tc := range map[string]struct {
		written time.Time
		rows    map[string]string
		check   func(*testing.T, *client.Client)
	}{
		// From the last program of format 1, just after a write.
		"folders-format-1": {time.Date(2027, 1, 2, 11, 30, 0, 0, time.UTC), map[string]string{
			"default greeting": "hello", "default lasting": "a century", "default empty": "", "default \xff\x01": "\xfe",
			"orders ada": "map[id:ada tags:[x <nil>] total:12.5]", "orders zoe": "map[id:zoe total:7]",
			"lines ada": "tea", "slots one": "1",
		}, checkTablesOfFormat1},
		// From the first program of format 2, killed twice. The first life's rows are in
		// Pebble's tables. What the second added, changed and deleted is only in the change log.
		"folders-format-2": {time.Date(2027, 1, 2, 14, 38, 0, 0, time.UTC), map[string]string{
			"default old": "in a table", "default new": "in the log", "default changed": "after", "default lasting": "a century",
			"orders ada 2": "map[city:Oslo total:12]", "orders ada 10": "map[city:Lima total:5]",
			"orders zoe 1": "map[city:Lima total:20]", "orders zoe 2": "map[city:Oslo total:30]",
		}, checkIndexesOfFormat2},
	} {
		t.Run(archive, func(t *testing.T) {
			fs := unpackFolders(t, "testdata/"+archive+".tar.bz2")
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(tc.written.Add(time.Hour))) // by when the row "fleeting" has expired
				// The second start finds old and new records side by side.
				for _, visits := range []int64{42, 43} {
					tc.rows["default visits"] = fmt.Sprint(visits)
					onFolders(t, fs, func(c *client.Client) {
						if left := sure(c.GetItem(t.Context(), "lasting")).TTL; (century - time.Hour - left).Abs() > 5*time.Minute {
							t.Errorf("a row of a century has %v left after an hour", left)
						}
						if got := rowsAsText(t, c); !maps.Equal(got, tc.rows) {
							t.Errorf("got rows %q\nwant %q", got, tc.rows)
						}
						tc.check(t, c)
						if got := sure(c.Incr(t.Context(), "visits", 1)); got != visits+1 {
							t.Errorf("the counter went from %d to %d", visits, got)
						}
					})
				}
			})
		})
	}
}

func checkTablesOfFormat1(t *testing.T, c *client.Client) {
	topo := c.Topology()
	orders, _ := topo.Table("orders")
	lines, _ := topo.Table("lines")
	slots, _ := topo.Table("slots")
	upper := topo.Range(topo.Locate(orders.AppendRowKey(nil, "zoe")))
	if orders.Strategy != ring.Ordered || lines.Ring != orders.Ring || slots.Strategy != ring.Fixed || slots.Replicas != 2 ||
		!upper.Pinned || orders.Describe(upper.Start) != "m" {
		t.Errorf("got tables %+v, and the range %+v", topo.Tables(), upper)
	}
}

// Each index has one of the entries in a table, and one in the log.
func checkIndexesOfFormat2(t *testing.T, c *client.Client) {
	for index, cond := range map[string]query.Cond{"by-total": query.Gt("total", 15), "by-city": query.Eq("city", "Oslo")} {
		if plan := sure(query.From(c, "orders").Where(cond).Explain(t.Context())); plan.Index != index || plan.Results != 2 {
			t.Errorf("want 2 rows from %s, got:\n%v", index, plan)
		}
	}
}

// onFolders starts the nodes a, b and c on their folders, and closes them after use.
func onFolders(t *testing.T, fs vfs.FS, use func(*client.Client)) {
	network := simnet.New(1)
	cluster := admin.Cluster{Seeds: []string{"10.0.0.1:7101"}, Network: network.Host("10.0.0.9")}
	var c *client.Client
	for i, name := range []string{"a", "b", "c"} {
		host := network.Host(fmt.Sprint("10.0.0.", i+1))
		n := sure(vnode.Start(t.Context(), vnode.Config{
			Name: name, Dir: name, Listen: host.IP() + ":7101", Join: cluster.Seeds,
			Env: vnode.Env{Network: host, FS: fs}, Logger: slog.New(slog.DiscardHandler),
		}))
		defer n.Close()
		c = n.Client()
	}
	sure(cluster.Wait(t.Context(), 3))
	use(c)
}

// rowsAsText returns every row that users stored, by its table, key and sort key.
func rowsAsText(t *testing.T, c *client.Client) map[string]string {
	rows := map[string]string{}
	for _, table := range c.Topology().Tables() {
		if table.Internal {
			continue
		}
		for item, err := range c.Table(table.Name).Scan(t.Context()) {
			name, text := table.Name+" "+item.Key, string(sure(item, err).Value)
			if item.Sort != "" {
				name += " " + item.Sort.String()
			}
			if item.Document {
				text = fmt.Sprint(sure(client.Decode[map[string]any](item)))
			}
			rows[name] = text
		}
	}
	return rows
}
