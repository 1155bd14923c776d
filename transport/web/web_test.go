package web_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/guess"
	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/transport/web"
)

// pretence is a network whose listeners only claim an address.
type pretence struct {
	transport.Network
	net.Listener
	ip net.IP
}

func (p pretence) Listen(string) (net.Listener, error) { return p, nil }
func (p pretence) Addr() net.Addr                      { return &net.TCPAddr{IP: p.ip, Port: 7180} }
func (p pretence) Close() error                        { return nil }

func TestAPasswordThatWouldTravelInClearIsRefused(t *testing.T) {
	password, err := secure.NewPassword("sesame")
	credentials, err2 := secure.New(secure.Material{Secrets: [][]byte{[]byte(rand.Text() + rand.Text())}})
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		ip                net.IP
		tls               *tls.Config
		insecure, refused bool
	}{
		"exposed":     {ip: net.IPv4zero, refused: true},
		"insecure":    {ip: net.IPv4zero, insecure: true},
		"with TLS":    {ip: net.IPv4zero, tls: new(tls.Config)},
		"on loopback": {ip: net.IPv6loopback},
	} {
		_, err := web.Listen(web.Config{
			Access: secure.Access{Password: password, TLS: tc.tls}, Credentials: credentials, Insecure: tc.insecure, Network: pretence{ip: tc.ip},
		})
		if (err != nil) != tc.refused || tc.refused && !strings.Contains(err.Error(), "--admin-cert") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestGuesserShutsOutOnlyNewConnectionsFromItsAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		network := simnet.New(1)
		password, err := secure.NewPassword("sesame")
		port, err2 := web.Listen(web.Config{
			Addr: "10.0.0.1:7180", Access: secure.Access{Password: password}, Insecure: true,
			Network: network.Host("10.0.0.1"), Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		if err := errors.Join(err, err2); err != nil {
			t.Fatal(err)
		}
		go port.Serve(t.Context(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

		connect := func(ip string) *http.Transport {
			conn := &http.Transport{DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return network.Host(ip).Dial(ctx, addr) }}
			t.Cleanup(conn.CloseIdleConnections)
			return conn
		}
		want := func(status int, conn *http.Transport, path, attempt string) {
			t.Helper()
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, port.URL()+path, nil)
			req.SetBasicAuth("anyone", attempt)
			resp, err := conn.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			if resp.StatusCode != status || (resp.Header.Get("Retry-After") == "5") != (status == http.StatusTooManyRequests) {
				t.Fatalf("with %q: got %s %v %s, want %d", attempt, resp.Status, resp.Header, body, status)
			}
		}

		const shared = "10.0.1.1"
		scraper := connect(shared)
		want(http.StatusOK, scraper, "metrics", "sesame")
		for i := range 10 {
			want(http.StatusUnauthorized, connect(shared), "metrics", fmt.Sprint("guess", i))
		}
		want(http.StatusTooManyRequests, connect(shared), "metrics", "another")
		want(http.StatusTooManyRequests, connect(shared), "metrics", "sesame")
		want(http.StatusOK, connect(shared), "healthz", "another")
		want(http.StatusOK, scraper, "metrics", "sesame")
		want(http.StatusOK, connect("10.0.1.2"), "metrics", "sesame")
		time.Sleep(guess.Interval)
		want(http.StatusOK, connect(shared), "metrics", "sesame")
		if text := log.String(); strings.Count(text, "from="+shared) != 2 || strings.Contains(text, "guess") {
			t.Errorf("want each reason once, and no password, in:\n%s", text)
		}
	})
}
