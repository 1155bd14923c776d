package secure

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/door"
)

const (
	echo     = transport.Method[string, string](transport.FirstKind)
	nodeAddr = "10.0.0.1:7101"
)

// credentials are nil for no secrets.
func credentials(secrets ...string) *Credentials {
	if len(secrets) == 0 {
		return nil
	}
	return must(New(material(secrets...)))
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(s string) int {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), s)
}

// rig is a server on a simulated network, whose clocks say that it is the year 2000.
type rig struct {
	*testing.T
	net *simnet.Network
	log logBuffer
}

func newRig(t *testing.T, c *Credentials) *rig {
	r := &rig{T: t, net: simnet.New(1)}
	s := &transport.Server{Identity: func() transport.Identity { return transport.Identity{} }, Logger: slog.New(slog.NewTextHandler(&r.log, nil)), MaxConnections: 3}
	echo.Handle(s, func(_ context.Context, text string) (string, error) { return text, nil })
	l := must(c.Network(r.net.Host("10.0.0.1")).Listen(nodeAddr))
	var served sync.WaitGroup
	served.Go(func() { s.Serve(t.Context(), l) })
	t.Cleanup(served.Wait)
	return r
}

func (r *rig) link(c *Credentials) *transport.Link {
	pool := transport.NewPool(c.Network(r.net.Host("10.0.0.2")))
	r.Cleanup(pool.Close)
	return pool.Link(nodeAddr, transport.Identity{})
}

func (r *rig) call(l *transport.Link) error {
	_, err := echo.Call(r.Context(), l, "hello")
	return err
}

func TestDistantCallerConnects(t *testing.T) {
	for _, secrets := range [][]string{nil, {tea}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, credentials(secrets...))
			r.net.SetDelay("10.0.0.1", "10.0.0.2", 340*time.Millisecond)
			r.net.SetDelay("10.0.0.2", "10.0.0.1", 340*time.Millisecond)
			if err := r.call(r.link(credentials(secrets...))); err != nil {
				t.Errorf("with %d secrets: %v", len(secrets), err)
			}
		})
	}
}

func TestBothSidesSayWhatIsWrong(t *testing.T) {
	for name, tc := range map[string]struct {
		node, caller []string
		told, logged error
	}{
		"the same":      {[]string{tea}, []string{tea}, nil, nil},
		"one in common": {[]string{rye, tea}, []string{jam, tea}, nil, nil},
		"another":       {[]string{tea}, []string{jam}, door.ErrWrongSecret, door.ErrWrongSecret},
		"a bare caller": {[]string{tea}, nil, door.ErrSecretThere, door.ErrSecretHere},
		"a bare node":   {nil, []string{tea}, door.ErrSecretHere, door.ErrSecretThere},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, credentials(tc.node...))
				for range 3 {
					start := time.Now()
					if err := r.call(r.link(credentials(tc.caller...))); !errors.Is(err, tc.told) || time.Since(start) > 100*time.Millisecond {
						t.Errorf("got %v after %v, want %v", err, time.Since(start), tc.told)
					}
				}
				if time.Sleep(time.Second); tc.logged != nil && r.log.count(tc.logged.Error()) != 1 {
					t.Errorf("want one %q in the log: %s", tc.logged, &r.log.text)
				}
			})
		})
	}
}

// The name under which a secret is offered travels in clear, so it must prove nothing.
func TestTheRightNameWithTheWrongKeyIsDenied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		honest, mislabelled := credentials(tea), credentials(jam)
		mislabelled.keys.get().identities[0].name = honest.keys.get().identities[0].name
		if r := newRig(t, mislabelled); !errors.Is(r.call(r.link(honest)), door.ErrWrongSecret) {
			t.Error("a caller accepted the node")
		}

		r, id := newRig(t, honest), mislabelled.keys.get().identities[0]
		for _, certs := range [][]tls.Certificate{{id.cert}, nil} {
			caller := tls.Client(must(r.net.Host("10.0.0.2").Dial(t.Context(), nodeAddr)),
				&tls.Config{InsecureSkipVerify: true, NextProtos: []string{id.name}, Certificates: certs})
			if _, err := caller.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("with %d certificates: %v", len(certs), err)
			}
			caller.Close()
		}
	})
}

func TestFilesAreFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		path := filepath.Join(t.TempDir(), "secret")
		write := func(text string) {
			must(0, os.WriteFile(path, []byte(text), 0o600))
			time.Sleep(rereadInterval)
		}
		write(tea)
		r := newRig(t, must(Load(Files{Secret: path, Logger: slog.New(slog.NewTextHandler(&log, nil))})))
		old, next := r.link(credentials(tea)), r.link(credentials(jam))
		first := must(old.Conn(t.Context()))

		for range 2 {
			write("cut short")
			must(0, r.call(old))
		}
		if log.count("keeping the previous") != 1 {
			t.Errorf("want one warning: %s", &log.text)
		}
		write(marker + jam + "\n" + tea)
		if err := errors.Join(r.call(old), r.call(next)); err != nil || old.Ready() != first {
			t.Errorf("with both secrets: %v", err)
		}
		write(jam)
		if r.call(old) == nil || r.call(next) != nil {
			t.Error("the open connection of a withdrawn secret still works, or the other does not")
		}
	})
}

func TestStrangersDoNotCrowdOutCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := credentials(tea)
		r := newRig(t, c)
		stranger := func(ip string) net.Conn {
			conn := must(r.net.Host(ip).Dial(t.Context(), nodeAddr))
			t.Cleanup(func() { conn.Close() })
			return conn
		}
		isOpen := func(conn net.Conn) bool {
			must(0, conn.SetDeadline(time.Now().Add(10*time.Millisecond)))
			_, err := conn.Read(make([]byte, 1))
			return errors.Is(err, os.ErrDeadlineExceeded)
		}
		slow, oldest := stranger("10.0.0.3"), stranger("10.0.0.4")
		for range door.MaxStrangers {
			stranger("10.0.0.4")
		}
		if isOpen(oldest) || !isOpen(slow) {
			t.Error("room was not made at the expense of the host with the most")
		}

		links := []*transport.Link{r.link(c), r.link(c), r.link(c)}
		for _, l := range links {
			must(0, r.call(l))
		}
		if err := r.call(r.link(c)); !errors.Is(err, door.ErrFull) {
			t.Errorf("over the limit: %v", err)
		}
		links[0].Ready().Close()
		time.Sleep(10 * time.Millisecond)
		if err := r.call(r.link(c)); err != nil {
			t.Errorf("a place that was freed: %v", err)
		}
	})
}

// countedConn counts the calls that would be the system's.
type countedConn struct {
	net.Conn
	reads, writes int
	sent          bytes.Buffer
}

func (c *countedConn) Read(p []byte) (int, error) {
	c.reads++
	return c.Conn.Read(p)
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes++
	c.sent.Write(p)
	return c.Conn.Write(p)
}

func TestBulkArrivesWholeInFewSystemCalls(t *testing.T) {
	k, random := credentials(tea).keys.get(), rand.NewChaCha8([32]byte{1})
	a, b := net.Pipe()
	near, far := &countedConn{Conn: a}, &countedConn{Conn: b}
	sender, receiver := newConn(near, tls.Client, k.callerConfig()), newConn(far, tls.Server, k.nodeConfig())
	defer sender.Close()
	defer receiver.Close()
	for _, size := range []int{40, maxRecord - 1, maxRecord, maxRecord + 1, 2 * maxRecord, bulkSize, bulkSize + 1, 1 << 20} {
		near.writes, far.reads = 0, 0
		sent, got := make([]byte, size), make([]byte, size)
		must(random.Read(sent))
		var sending sync.WaitGroup
		sending.Go(func() { must(sender.Write(sent)) })
		must(io.ReadFull(receiver, got))
		if sending.Wait(); !bytes.Equal(got, sent) || bytes.Contains(near.sent.Bytes(), sent[:32]) {
			t.Errorf("%d bytes arrived changed, or travelled in clear", size)
		}
	}
	if records := 1 << 20 / maxRecord; near.writes > records/2 || far.reads > records/2 {
		t.Errorf("%d records took %d writes and %d reads", records, near.writes, far.reads)
	}
}
