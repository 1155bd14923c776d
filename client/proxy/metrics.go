package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onehop-go/onehop/client"
)

// readyTimeout is within the second that Kubernetes gives a probe by default.
const readyTimeout = 900 * time.Millisecond

type metrics struct {
	registry        *prometheus.Registry
	commands        []prometheus.Counter // by spec.number
	errors          *prometheus.CounterVec
	batches         prometheus.Histogram
	refused, denied prometheus.Counter
}

func newMetrics(p *Proxy) *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), commands: make([]prometheus.Counter, len(specs))}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("onehop_proxy_", m.registry))

	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "connections", Help: "Open connections that are past the password."},
		func() float64 { return float64(p.door.Admitted()) })
	m.refused = add.NewCounter(prometheus.CounterOpts{Name: "connections_refused_total", Help: "Connections over the limit."})
	m.denied = add.NewCounter(prometheus.CounterOpts{Name: "auth_failures_total", Help: "Passwords that were wrong, or refused after too many wrong ones."})
	commands := add.NewCounterVec(prometheus.CounterOpts{Name: "commands_total", Help: "Commands accepted."}, []string{"command"})
	for name, spec := range specs {
		m.commands[spec.number] = commands.WithLabelValues(name)
	}
	m.errors = add.NewCounterVec(prometheus.CounterOpts{Name: "errors_total", Help: "Commands on keys that the cluster failed or refused."}, []string{"kind"})
	for _, kind := range []string{"unavailable", "unknown", "other"} {
		m.errors.WithLabelValues(kind)
	}
	m.batches = add.NewHistogram(prometheus.HistogramOpts{
		Name: "batch_seconds", Help: "Time to answer the commands that arrived together.", Buckets: prometheus.ExponentialBuckets(50e-6, 2, 19),
	})

	ofClient := func(name, help string, pick func(client.Stats) uint64) {
		add.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(pick(p.client.Stats())) })
	}
	ofClient("requests_total", "Rows read or written.", func(s client.Stats) uint64 { return s.Requests })
	ofClient("retries_total", "Attempts after a request's first.", func(s client.Stats) uint64 { return s.Retries })
	ofClient("moved_total", "MOVED replies from nodes.", func(s client.Stats) uint64 { return s.Moved })
	return m
}

// failed counts an error reply by its first word.
func (m *metrics) failed(reply string) {
	kind, _, _ := strings.Cut(strings.ToLower(reply), " ")
	if kind != "unavailable" && kind != "unknown" {
		kind = "other"
	}
	m.errors.WithLabelValues(kind).Inc()
}

// Handler serves /metrics for Prometheus, /healthz, and /readyz, which succeeds
// while a node answers. It has no authentication of its own: see package web.
func (p *Proxy) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if p.client.Refresh(ctx) != nil { // the reason names nodes, and this path takes no password
			http.Error(w, "no node answers", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}
