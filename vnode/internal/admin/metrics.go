package admin

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/replica"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

const maxScrapes = 4 // at a time; each reads the whole topology

// metricsOf serves what the node knows without asking another. Its registry is
// its own, so that a process may hold several nodes.
func metricsOf(n Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{n}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

type collector struct{ Node }

// Describe sends nothing, which lets the metrics vary: an unfounded node has fewer.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	s.gauge("ready", "Whether /readyz answers 200.", flag(c.Ready() == nil))
	s.gauge("steward", "Whether this node leads the voters, and decides the topology.", flag(c.IsSteward()))
	s.requests(c.Replicas.Tally())
	s.load(c.Replicas.Pulse())
	if used, limit := c.Replicas.Memory(); c.Self.Volatile {
		s.gauge("memory_store_bytes", "What the memory store's rows take.", float64(used))
		s.gauge("memory_store_limit_bytes", "The size at which the memory store refuses writes, or evicts.", float64(limit))
	}
	t := c.Topology()
	s.gauge("topology_epoch", "The epoch of this node's topology; 0 until it has met its cluster.", float64(t.Epoch()))
	cluster := ""
	if t != nil {
		cluster = t.Cluster().String()
		s.topology(t, c.Self.ID)
		s.indexes(t, sync.OnceValue(c.Replicas.Lags))
	}
	s.gauge("node_info", "This node's name, zone and cluster.", 1, "name", c.Self.Name, "zone", c.Self.Zone, "cluster_id", cluster)
}

// scrape takes the metrics of one collection. Labels come as pairs of name and value.
type scrape chan<- prometheus.Metric

func describe(name, help string, labels []string) *prometheus.Desc {
	pairs := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		pairs[labels[i]] = labels[i+1]
	}
	return prometheus.NewDesc("onehop_"+name, help, nil, pairs)
}

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, float64(value))
}

func (s scrape) requests(t replica.Tally) {
	for op := range replica.Ops {
		for status, count := range t.Requests[op] {
			s.counter("requests_total", "Requests for rows and pages, by operation and reply.", count, "op", replica.OpName(op), "status", protocol.Status(status).String())
		}
		h, count, below := t.Latency[op], uint64(0), map[float64]uint64{}
		for i, n := range h.Counts {
			if count += n; i < len(replica.LatencyBounds) {
				below[replica.LatencyBounds[i].Seconds()] = count
			}
		}
		desc := describe("request_duration_seconds", "Time from a request's arrival to its reply, estimated from a sample.", []string{"op", replica.OpName(op)})
		s <- prometheus.MustNewConstHistogram(desc, count, h.Seconds, below)
	}
	s.counter("copied_rows_total", "Rows received by catching up.", t.Copied)
}

func (s scrape) load(p *replica.Pulse) {
	var bytes, hottest float64
	for _, r := range p.Ranges {
		bytes += float64(r.Bytes)
	}
	for _, key := range p.HotKeys {
		hottest = max(hottest, key.Requests)
	}
	s.gauge("primary_bytes", "Size of the ranges that this node is primary for, as last measured.", bytes)
	s.gauge("hottest_key_requests_per_second", "Requests for this node's busiest key, estimated from a sample.", hottest)
}

func (s scrape) topology(t *ring.Topology, self ring.NodeID) {
	states := map[string]float64{"up": 0, "joining": 0, "leaving": 0, "down": 0}
	for _, m := range t.Members() {
		states[steward.State(m)]++
	}
	for state, count := range states {
		s.gauge("members", "The cluster's members, by state.", count, "state", state)
	}
	for condition, count := range steward.Conditions(t, steward.Down(t)) {
		s.gauge("ranges", "The cluster's ranges, by condition.", float64(count), "condition", steward.Condition(condition).String())
	}
	var own holding
	if h := holdings(t)[self]; h != nil {
		own = *h
	}
	for role, count := range map[string]int{"primary": own.Primary, "backup": own.InSync - own.Primary, "learner": own.Learning} {
		s.gauge("copies", "This node's copies of ranges, by role.", float64(count), "role", role)
	}
}

func (s scrape) indexes(t *ring.Topology, lags func() map[uint32]replica.Lag) {
	for _, x := range t.Indexes() {
		if x.Async {
			s.gauge("index_lag_seconds", "Age of this node's oldest write that an asynchronous index lacks.",
				lags()[x.ID].Oldest.Seconds(), "table", x.Table, "index", x.Name)
		}
	}
}

func flag(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
