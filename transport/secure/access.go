package secure

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/onehop-go/onehop/transport/door"
)

const maxPassword = 1 << 10 // bytes

// Access guards a port whose callers do not hold the cluster's secret: the
// proxy's, or an admin port. The zero value asks for nothing.
type Access struct {
	// Password, if set, is asked of every caller.
	Password *Password
	// TLS, if set, has the port serve only TLS. See [LoadCertificate].
	TLS *tls.Config
}

// Conn returns the server's end of a connection just accepted: sock itself
// without TLS. The handshake comes with its first use.
func (a Access) Conn(sock net.Conn) net.Conn {
	if a.TLS == nil {
		return sock
	}
	return newConn(sock, tls.Server, a.TLS)
}

// InClear reports whether callers on other machines would send l the password
// unencrypted. A port then refuses to open, unless it is told to be insecure.
func (a Access) InClear(l net.Listener) bool {
	return a.Password != nil && a.TLS == nil && door.Exposed(l)
}

// LoadCertificate returns a server's configuration from PEM files. It follows
// them as [Load] does, so a renewed certificate needs no restart. The logger may be nil.
func LoadCertificate(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	cert := new(source[tls.Certificate])
	err := cert.follow([]string{certFile, keyFile}, log, func(texts [][]byte) (*tls.Certificate, error) { return parseCertificate(texts[0], texts[1]) })
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return cert.get(), nil },
	}, nil
}

// Password checks passwords. It keeps only a hash.
type Password struct{ hash source[passwordHash] }

type passwordHash struct {
	sum      [sha256.Size]byte
	asSecret []GossipKey // what it would yield as a secret
}

// NewPassword makes a password of one line of text, less surrounding whitespace.
func NewPassword(text string) (*Password, error) {
	hash, err := hashPassword([][]byte{[]byte(text)})
	if err != nil {
		return nil, err
	}
	p := new(Password)
	p.hash.value.Store(hash)
	return p, nil
}

// LoadPassword makes a password that follows a file, as [Load] does. The logger may be nil.
func LoadPassword(path string, log *slog.Logger) (*Password, error) {
	p := new(Password)
	if err := p.hash.follow([]string{path}, log, hashPassword); err != nil {
		return nil, err
	}
	return p, nil
}

func hashPassword(texts [][]byte) (*passwordHash, error) {
	text := bytes.Trim(plainText(texts[0]), blanks)
	if len(text) == 0 || len(text) > maxPassword || bytes.ContainsAny(text, "\r\n") {
		return nil, fmt.Errorf(`a password is one line of 1 to %d bytes; "demo-node secret create FILE" makes a good one`, maxPassword)
	}
	hash := &passwordHash{sum: sha256.Sum256(text)}
	if k, err := newKeys(Material{Secrets: [][]byte{text}}); err == nil {
		hash.asSecret = k.gossip
	}
	return hash, nil
}

// Matches reports, in constant time, whether attempt is the password.
func (p *Password) Matches(attempt []byte) bool {
	sum := sha256.Sum256(attempt)
	return subtle.ConstantTimeCompare(sum[:], p.hash.get().sum[:]) == 1
}

// Apart returns an error if the password is one of the cluster's secrets, which
// callers would then hold, and send. Either may be nil.
func (p *Password) Apart(c *Credentials) error {
	for _, key := range c.GossipKeys() {
		if p != nil && slices.Contains(p.hash.get().asSecret, key) {
			return errors.New(`the password is the cluster's secret; make another with "demo-node secret create FILE"`)
		}
	}
	return nil
}

// Format implements [fmt.Formatter], and shows nothing.
func (*Password) Format(f fmt.State, _ rune) { fmt.Fprint(f, hidden) }
