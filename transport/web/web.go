// Package web serves the admin port of a node or a proxy: HTTP behind a
// password and TLS, with bounds on everything that a caller can make it hold.
// Applications do not need it: they set vnode.Config.Admin.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/door"
	"github.com/onehop-go/onehop/transport/guess"
	"github.com/onehop-go/onehop/transport/secure"
)

const (
	maxConnections = 256      // that have been let past the password
	maxHeader      = 32 << 10 // bytes; a browser sends localhost the cookies of all its ports
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Config describes an admin port.
type Config struct {
	// Addr is the "host:port". Port 0 picks a free one.
	Addr string
	// Access applies to all paths but /healthz and /readyz, which take no password.
	// Beyond loopback a password needs TLS, and without one only those two are served.
	Access secure.Access
	// Credentials are the cluster's. Without them the port must be on loopback.
	Credentials *secure.Credentials
	// Insecure lifts those rules.
	Insecure bool
	// Network defaults to [transport.System], and Logger to [slog.Default].
	Network transport.Network
	Logger  *slog.Logger
}

// Port is an admin port that listens.
type Port struct {
	cfg      Config
	listener net.Listener
	exposed  bool
	door     door.Door
	news     door.News
	guesses  guess.Limit
	visits   sync.Map // of net.Conn to *door.Visit
	conns    sync.WaitGroup
}

// Listen opens the port, for [Port.Serve] or [Port.Close] to close.
func Listen(cfg Config) (*Port, error) {
	if cfg.Network == nil {
		cfg.Network = transport.System{}
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if err := cfg.Access.Password.Apart(cfg.Credentials); err != nil {
		return nil, fmt.Errorf("admin port: %w", err)
	}
	l, err := cfg.Network.Listen(cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("admin port (--admin): %w", err)
	}
	if !cfg.Insecure {
		if err := cfg.permit(l); err != nil {
			l.Close()
			return nil, fmt.Errorf("admin port: %w", err)
		}
	}
	p := &Port{cfg: cfg, listener: l, exposed: door.Exposed(l), door: door.Door{Capacity: maxConnections}}
	if p.healthOnly() {
		cfg.Logger.Warn(needsPassword, "addr", l.Addr())
	}
	return p, nil
}

func (cfg *Config) permit(l net.Listener) error {
	if err := cfg.Credentials.Permit(l); err != nil || !cfg.Access.InClear(l) {
		return err
	}
	return fmt.Errorf("refusing to take a password in clear on %s, beyond loopback: give the port a certificate with --admin-cert and --admin-key "+
		"(Config.AdminAccess). On a network that you trust entirely, use --insecure (Config.Insecure) instead", l.Addr())
}

const needsPassword = "beyond loopback, the admin port serves only /healthz and /readyz until it has a password (--admin-password-file)"

func (p *Port) healthOnly() bool { return p.exposed && p.cfg.Access.Password == nil && !p.cfg.Insecure }

// Addr returns the "host:port" that it listens on.
func (p *Port) Addr() string { return p.listener.Addr().String() }

// URL returns the address of its root.
func (p *Port) URL() string {
	if p.cfg.Access.TLS != nil {
		return "https://" + p.Addr() + "/"
	}
	return "http://" + p.Addr() + "/"
}

// Close closes a port that is not to be served.
func (p *Port) Close() error { return p.listener.Close() }

// Serve answers with h until ctx ends. It then closes the port and its
// connections, and waits for their handlers.
func (p *Port) Serve(ctx context.Context, h http.Handler) {
	server := &http.Server{
		Handler:     p.guard(h),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog:    slog.NewLogLogger(p.cfg.Logger.Handler(), slog.LevelDebug), // mostly strangers' failed handshakes
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: p.enter, ConnState: p.leave,
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true) // one request at a time, so the bound on connections is one on work
	l := p.listener
	if p.cfg.Access.TLS != nil {
		l = tls.NewListener(l, p.cfg.Access.TLS)
	}
	defer context.AfterFunc(ctx, func() { l.Close() })()
	if err := server.Serve(l); ctx.Err() == nil && !errors.Is(err, net.ErrClosed) {
		p.cfg.Logger.Error("the admin port has failed", "error", err)
	}
	server.Close()
	p.conns.Wait()
}

// visitor is what a request's context holds of its connection.
type visitor struct {
	*door.Visit
	*guess.Caller
}

type visitorKey struct{}

func (p *Port) enter(ctx context.Context, conn net.Conn) context.Context {
	sock := conn
	if secured, ok := conn.(*tls.Conn); ok {
		sock = secured.NetConn() // whose Close never waits
	}
	visit := p.door.Enter(sock)
	p.conns.Add(1)
	p.visits.Store(conn, visit)
	return context.WithValue(ctx, visitorKey{}, visitor{visit, p.guesses.Caller(conn.RemoteAddr())})
}

func (p *Port) leave(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		visit, _ := p.visits.LoadAndDelete(conn)
		visit.(*door.Visit).Leave()
		p.conns.Done()
	}
}

func (p *Port) guard(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		switch password, v := p.cfg.Access.Password, r.Context().Value(visitorKey{}).(visitor); {
		case r.URL.Path == "/healthz" || r.URL.Path == "/readyz":
			h.ServeHTTP(w, r)
		case p.healthOnly():
			http.Error(w, needsPassword, http.StatusForbidden)
		case password != nil && !p.login(w, r, v.Caller):
		case password == nil && !p.exposed && !isLocalName(r.Host):
			http.Error(w, "without a password, this port answers only to localhost or an IP address", http.StatusForbidden)
		case !v.Admit():
			w.Header().Set("Connection", "close")
			http.Error(w, "too many connections", http.StatusServiceUnavailable)
		default:
			h.ServeHTTP(w, r)
		}
	})
}

// login reports whether a request has the password, and answers it if not.
func (p *Port) login(w http.ResponseWriter, r *http.Request, caller *guess.Caller) bool {
	attempt := passwordOf(r)
	err := caller.Check(p.cfg.Access.Password, []byte(attempt))
	switch {
	case err == nil:
		return true
	case errors.Is(err, guess.ErrTooMany):
		w.Header().Set("Retry-After", strconv.Itoa(int(guess.Interval.Seconds())))
		http.Error(w, err.Error(), http.StatusTooManyRequests)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="onehop", charset="UTF-8"`)
		http.Error(w, "give the admin password, under any user name", http.StatusUnauthorized)
	}
	if attempt != "" && p.news.Fresh(err) {
		p.cfg.Logger.Warn("the admin port refused a caller", "from", r.RemoteAddr, "reason", err)
	}
	return false
}

func passwordOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	_, password, _ := r.BasicAuth()
	return password
}

// isLocalName keeps out a web page whose own domain has been pointed at loopback:
// the browser would let it read the answers, but sends that domain as the host.
func isLocalName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}
