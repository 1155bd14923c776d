package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/transport/door"
	"github.com/onehop-go/onehop/transport/guess"
	"github.com/onehop-go/onehop/transport/secure"
)

func locked() Config {
	return Config{Access: secure.Access{Password: must(secure.NewPassword("sesame"))}}
}

func TestNothingWorksBeforeThePassword(t *testing.T) {
	withConfig(t, locked(), func(r *rig) {
		r.converse(`
			SET k early -> -NOAUTH Authentication required.
			PING -> -NOAUTH...
			INFO -> -NOAUTH...
			HELLO 3 -> -NOAUTH HELLO...
			HELLO 3 SETNAME me -> -NOAUTH HELLO...
			HELLO 3 AUTH default -> -ERR Syntax error...
			HELLO 3 AUTH default wrong -> -WRONGPASS...
			AUTH wrong -> -WRONGPASS...
			AUTH root sesame -> -WRONGPASS...
			AUTH default sesame more -> -ERR syntax error
			GET k -> -NOAUTH...
			AUTH sesame -> +OK
			GET k -> $-1
			CLIENT GETNAME -> $-1
			AUTH wrong -> -WRONGPASS...
			AUTH default sesame -> +OK`)
		r.connect()
		r.converse(`
			HELLO 3 AUTH default sesame SETNAME me -> [server onehop...
			GET k -> _
			CLIENT GETNAME -> me`)
	})
}

func TestStrangersHaveSmallBounds(t *testing.T) {
	withConfig(t, locked(), func(r *rig) {
		large := strings.Repeat("v", 60_000)
		r.send("AUTH sesame", "SET k "+large, "GET k")
		r.expect("+OK", "+OK", large)
		must(0, r.sock.SetDeadline(time.Time{}))
		time.Sleep(2 * maxStrangerTime)
		r.converse("PING -> +PONG")

		r.connect()
		must(io.WriteString(r.sock, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$9000000\r\n"+large[:maxStrangerCommand]))
		r.expect("-ERR Protocol error: a command before AUTH...", "EOF")

		r.connect()
		r.send(append(slices.Repeat([]string{"AUTH guess"}, maxStrangerCommands), "AUTH sesame")...)
		r.expect(append(slices.Repeat([]string{"-WRONGPASS..."}, maxStrangerCommands), "-ERR Protocol error: too many...", "EOF")...)

		r.connect()
		time.Sleep(time.Second)
		must(0, r.sock.SetDeadline(time.Now().Add(maxStrangerTime)))
		r.expect("EOF")
	})
}

func TestNewConnectionsBringNoMoreGuesses(t *testing.T) {
	withConfig(t, locked(), func(r *rig) {
		for i := range 10 {
			r.connect()
			r.converse(fmt.Sprintf("AUTH guess%d -> -WRONGPASS...", i))
		}
		r.connect()
		r.converse(`
			AUTH another -> -ERR too many wrong passwords...
			AUTH sesame -> -ERR too many wrong passwords...
			HELLO 3 AUTH default sesame -> -ERR too many wrong passwords...
			GET k -> -NOAUTH...`)
		r.connectFrom("10.0.2.2")
		r.converse("AUTH sesame -> +OK")

		time.Sleep(guess.Interval)
		r.connect()
		r.converse("AUTH sesame -> +OK")
	})
}

func TestOnlyAuthenticatedConnectionsTakePlaces(t *testing.T) {
	cfg := locked()
	cfg.MaxConnections = 1
	withConfig(t, cfg, func(r *rig) {
		for range door.MaxStrangers + 1 {
			r.connect()
		}
		r.converse("AUTH sesame -> +OK")
		holder := r.sock
		for _, command := range []string{"AUTH sesame", "HELLO 3 AUTH default sesame"} {
			r.connect()
			r.send(command)
			r.expect("-"+tooMany, "EOF")
		}
		holder.Close()
		time.Sleep(time.Second)
		r.connect()
		r.converse("AUTH sesame -> +OK")
	})
	withConfig(t, Config{MaxConnections: 1}, func(r *rig) {
		r.converse("PING -> +PONG")
		r.connect()
		r.expect("-"+tooMany, "EOF")
	})
}

func TestMetricsAndHealth(t *testing.T) {
	withConfig(t, locked(), func(r *rig) {
		get := func(path string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			r.proxy.Handler().ServeHTTP(w, httptest.NewRequestWithContext(r.Context(), http.MethodGet, path, nil))
			return w
		}
		r.converse("AUTH no -> -WRONGPASS...\nAUTH sesame -> +OK\nSET k v -> +OK\nGET k -> v\nget k -> v\nINCR k -> -ERR...")
		if code := get("/readyz").Code; code != http.StatusOK {
			t.Errorf("with a cluster, /readyz gives %d", code)
		}
		for _, ip := range nodeIPs {
			r.net.Cut(proxyIP, ip)
		}
		r.converse("GET k -> -UNAVAILABLE...")
		if live, ready := get("/healthz").Code, get("/readyz").Code; live != http.StatusOK || ready != http.StatusServiceUnavailable {
			t.Errorf("cut off, /healthz gives %d and /readyz %d", live, ready)
		}
		page := get("/metrics").Body.String()
		for _, line := range []string{
			"connections 1", "auth_failures_total 1", `commands_total{command="get"} 3`, "batch_seconds_count 2",
			`errors_total{kind="other"} 1`, `errors_total{kind="unavailable"} 1`, `errors_total{kind="unknown"} 0`,
		} {
			if !strings.Contains(page, "\nonehop_proxy_"+line+"\n") {
				t.Errorf("the metrics lack %s", line)
			}
		}
	})
}

// everywhere only claims to listen on every address.
type everywhere struct{ net.Listener }

func (everywhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 6379} }

func TestAPasswordThatWouldTravelInClearIsRefused(t *testing.T) {
	encrypted, insecure := locked(), locked()
	encrypted.Access.TLS, insecure.Insecure = new(tls.Config), true
	if err := New(nil, locked()).Permit(everywhere{}); err == nil || !strings.Contains(err.Error(), "--listen-cert") {
		t.Errorf("without a certificate: got %v", err)
	}
	for _, cfg := range []Config{encrypted, insecure} {
		if err := New(nil, cfg).Permit(everywhere{}); err != nil {
			t.Error(err)
		}
	}
}
