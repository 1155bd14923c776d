package web_test

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/onehop-go/onehop/transport"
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
