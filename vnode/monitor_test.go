package vnode_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/client/admin"
	"github.com/onehop-go/onehop/client/query"
	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/vnode"
)

// fleet is a cluster whose nodes the test holds itself, to ask for their pages.
type fleet struct {
	yard
	configs []vnode.Config
	nodes   []*vnode.Node
}

func runFleet(t *testing.T, size int, store vnode.Store, script func(*fleet)) {
	t.Helper()
	runYard(t, func(y yard) {
		f := &fleet{yard: y}
		for range size {
			f.add(store)
		}
		f.ok(f.nodes[0].Init(f.Context()))
		f.settle(f.nodes[0], size)
		script(f)
	})
}

func (f *fleet) add(store vnode.Store) *vnode.Node {
	cfg := f.config(fmt.Sprint("n", len(f.nodes)), len(f.nodes)+1)
	cfg.Store = store
	f.configs, f.nodes = append(f.configs, cfg), append(f.nodes, f.start(cfg))
	return f.nodes[len(f.nodes)-1]
}

func (f *fleet) host(i int) string { return fmt.Sprint("10.8.0.", i+1) }

// crash stops a node with no word to the others.
func (f *fleet) crash(i int) {
	f.configs[i].Env.Network.(interface{ Kill() }).Kill()
	f.ok(f.nodes[i].Close())
}

// revive starts a stopped node again, on its disk.
func (f *fleet) revive(i int) {
	f.configs[i].Env.Network = f.net.Host(f.host(i))
	f.configs[i].Join = []string{f.nodes[(i+1)%len(f.nodes)].Addr()}
	f.nodes[i] = f.start(f.configs[i])
}

func (f *fleet) get(n *vnode.Node, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	n.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func (f *fleet) answers(n *vnode.Node, path string, code int, phrases ...string) string {
	f.Helper()
	reply := f.get(n, path)
	for _, phrase := range append(phrases, "") {
		if reply.Code != code || !strings.Contains(reply.Body.String(), phrase) {
			f.Fatalf("%s answers %d %.3000q, want %d and %q", path, reply.Code, reply.Body, code, phrase)
		}
	}
	return reply.Body.String()
}

func TestMetricsCountWhatANodeDoes(t *testing.T) {
	runFleet(t, 1, vnode.Disk, func(f *fleet) {
		n, cl := f.nodes[0], f.dial(f.nodes[0])
		f.put(cl, "k", "v")
		f.has(cl, "k", "v")
		f.has(cl, "k", "v")
		f.lacks(cl, "other")
		f.is(cl.Put(f.Context(), "k", nil, client.IfAbsent()), client.ErrConflict)
		for _, err := range cl.Partition("k").Scan(f.Context()) {
			f.ok(err)
		}
		for _, err := range query.From(cl, "default").Partition("k").Compute().Groups(f.Context()) {
			f.ok(err)
		}
		time.Sleep(measuring)
		f.answers(n, "/metrics", http.StatusOK,
			`onehop_requests_total{op="scan",status="ok"} 1`+"\n", `onehop_request_duration_seconds_count{op="query"} 1`+"\n",
			`onehop_requests_total{op="get",status="ok"} 2`+"\n", `onehop_requests_total{op="get",status="not_found"} 1`+"\n",
			`onehop_requests_total{op="put",status="conflict"} 1`+"\n", `onehop_request_duration_seconds_count{op="get"} 3`+"\n",
			`onehop_members{state="up"} 1`, `onehop_ranges{condition="settled"} 256`, `onehop_copies{role="primary"} 256`,
			"onehop_ready 1", "onehop_steward 1", `name="n0"`)

		stranger := f.config("alone", 9)
		stranger.Join = nil
		f.answers(f.start(stranger), "/metrics", http.StatusOK, `onehop_requests_total{op="get",status="ok"} 0`, "onehop_ready 0", "onehop_topology_epoch 0")
	})
}

func TestAlertsAndManualNameMetricsThatExist(t *testing.T) {
	runFleet(t, 1, vnode.Memory, func(f *fleet) {
		f.ok(f.admin(f.nodes[0]).CreateIndex(f.Context(), ring.IndexSpec{Table: "default", Name: "x", Field: "x", Global: true, Async: true}))
		metrics := f.answers(f.nodes[0], "/metrics", http.StatusOK)
		for _, problem := range sure(promlint.New(strings.NewReader(metrics)).Lint()) {
			f.Errorf("%s: %s", problem.Metric, problem.Text)
		}
		exists := func(name, label string) {
			if !regexp.MustCompile(`(?m)^` + name + `\b.*` + label).MatchString(metrics) {
				f.Errorf("there is no metric %s %s", name, label)
			}
		}
		selectors := regexp.MustCompile(`(onehop_\w+)(?:\{(\w+)[!=~]+"([^"]*)"\})?`).FindAllStringSubmatch(string(sure(os.ReadFile("../docs/alerts.yml"))), -1)
		if len(selectors) == 0 {
			f.Fatal("the alerts name no metrics")
		}
		for _, s := range selectors {
			exists(s[1], "")
			for value := range strings.FieldsFuncSeq(s[3], func(r rune) bool { return r == '|' }) {
				exists(s[1], fmt.Sprintf("%s=%q", s[2], value))
			}
		}
		manual := string(sure(os.ReadFile("../docs/monitoring.md")))
		for _, family := range regexp.MustCompile(`# TYPE (onehop_\w+)`).FindAllStringSubmatch(metrics, -1) {
			if !strings.Contains(manual, "`"+family[1]+"`") {
				f.Errorf("the manual leaves out %s", family[1])
			}
		}
	})
}

// dashboardView is a part of what the dashboard polls.
type dashboardView struct {
	Status  admin.Status
	Members []struct{ Name, State string }
	Traffic struct{ Answered float64 }
	Ring    struct{ Table string }
}

func (f *fleet) overview(n *vnode.Node, query string) (view dashboardView) {
	f.Helper()
	f.ok(json.Unmarshal([]byte(f.answers(n, "/overview"+query, http.StatusOK)), &view))
	return view
}

func TestDashboardSumsAllNodesAndHidesIndexTables(t *testing.T) {
	runFleet(t, 3, vnode.Memory, func(f *fleet) {
		n, operator := f.nodes[1], f.admin(f.nodes[0])
		f.ok(operator.CreateTable(f.Context(), ring.TableSpec{Name: "a&b", Strategy: ring.Ordered, Cache: true}))
		f.ok(operator.CreateIndex(f.Context(), ring.IndexSpec{Table: "default", Name: "x", Field: "x", Global: true}))
		cl := f.dial(n)
		f.overview(n, "")
		began := time.Now()
		f.fill(cl, 3000)
		time.Sleep(10*time.Second - time.Since(began))
		view := f.overview(n, "?table=a%26b")
		if rate := view.Traffic.Answered; rate < 295 || rate > 305 {
			f.Errorf("3,000 requests in 10 s show as %v a second", rate)
		}
		if tables := view.Status.Tables; view.Ring.Table != "a&b" || len(tables) != 2 || tables[0].Cache || !tables[1].Cache {
			f.Errorf("it draws %q, and lists %+v", view.Ring.Table, tables)
		}
		if view = f.overview(n, "?table=dropped"); view.Ring.Table != "default" {
			f.Errorf("it draws %q for a table that there is not", view.Ring.Table)
		}
	})
}

func TestDashboardAnswersWithoutAMajority(t *testing.T) {
	runFleet(t, 3, vnode.Disk, func(f *fleet) {
		f.net.Partition([]string{f.host(0)}, []string{f.host(1), f.host(2)})
		time.Sleep(3 * time.Second)
		began := time.Now()
		view := f.overview(f.nodes[0], "")
		if took := time.Since(began); took > 2*time.Second || view.Status.Steward != "" || fmt.Sprint(view.Members) != "[{n0 up} {n1 silent} {n2 silent}]" {
			f.Errorf("after %v it shows %+v", took, view)
		}
	})
}

func TestReasonsOutliveEverySteward(t *testing.T) {
	runFleet(t, 4, vnode.Disk, func(f *fleet) {
		want := []string{"n3 joins"}
		for range 3 {
			name := sure(f.admin(f.nodes[0]).Status(f.Context())).Steward
			i := slices.IndexFunc(f.configs, func(cfg vnode.Config) bool { return cfg.Name == name })
			f.crash(i)
			time.Sleep(5 * time.Second)
			f.revive(i)
			f.settle(f.nodes[i], 4)
			want = append(want, name+" does not answer", name+" has restarted", name+" has caught up")
		}
		for _, n := range f.nodes {
			var got []string
			for _, change := range f.overview(n, "").Status.Changes {
				if got = append(got, change.Reasons...); time.Since(change.Time).Abs() > time.Minute {
					f.Errorf("the time of %+v is far from %v", change, time.Now())
				}
			}
			for _, reason := range want {
				at := slices.Index(got, reason)
				if at < 0 {
					f.Fatalf("%q is not among %q", reason, got)
				}
				got = got[at+1:]
			}
		}
	})
}

func TestPagesAreReadOnlyAndUnderAPolicy(t *testing.T) {
	runFleet(t, 1, vnode.Memory, func(f *fleet) {
		for _, path := range []string{"/", "/main.js", "/overview", "/metrics", "/healthz", "/readyz"} {
			if reply := f.get(f.nodes[0], path); reply.Code != http.StatusOK || !strings.Contains(reply.Header().Get("Content-Security-Policy"), "default-src 'none'") {
				f.Errorf("%s answers %d with %v", path, reply.Code, reply.Header())
			}
			reply := httptest.NewRecorder()
			if f.nodes[0].Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, path, nil)); reply.Code != http.StatusMethodNotAllowed {
				f.Errorf("a POST to %s gets %d", path, reply.Code)
			}
		}
		f.answers(f.nodes[0], "/nothing", http.StatusNotFound)
	})
}
