package proxy

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/onehop-go/onehop/transport/door"
	"github.com/onehop-go/onehop/transport/guess"
)

// What a connection may cost before it has given the password.
const (
	maxStrangerCommand  = minBuffer // bytes
	maxStrangerCommands = 32
	maxStrangerTime     = time.Minute
)

// The first words are Redis's, which clients match.
const (
	noPasswords   = "ERR the proxy has no passwords; connect without one"
	noAuth        = "NOAUTH Authentication required."
	noAuthInHello = "NOAUTH HELLO must be called with the client already authenticated, or with AUTH default <password>"
	wrongPassword = "WRONGPASS invalid username-password pair or user is disabled."
	tooMany       = "ERR max number of clients reached"
)

var (
	errWrongPassword = errors.New("wrong password, or a user other than default")
	errTooMany       = errors.New("too many connections; raise --max-connections")
)

// pass is a connection's standing with the proxy.
type pass struct {
	proxy    *Proxy
	sock     net.Conn
	visit    *door.Visit
	caller   *guess.Caller
	admitted bool
	commands int  // before that
	inMulti  bool // between MULTI and its EXEC or DISCARD
}

// begin completes any TLS handshake, and admits the connection if there is no password to wait for.
func (p *pass) begin(ctx context.Context) (ok bool) {
	_ = p.sock.SetDeadline(time.Now().Add(maxStrangerTime)) // fails only if closed, as the rest will
	if secured, ok := p.sock.(interface{ HandshakeContext(context.Context) error }); ok {
		if err := secured.HandshakeContext(ctx); err != nil {
			p.refused(err)
			return false
		}
	}
	if p.proxy.cfg.Access.Password != nil || p.admit() {
		return true
	}
	door.TurnAway(p.sock, door.Notice(appendError(nil, tooMany)))
	return false
}

func (p *pass) admit() bool {
	if p.admitted = p.visit.Admit(); p.admitted {
		_ = p.sock.SetDeadline(time.Time{})
	} else {
		p.proxy.metrics.refused.Inc()
		p.refused(errTooMany)
	}
	return p.admitted
}

func (p *pass) refused(why error) {
	if p.proxy.news.Fresh(why) {
		p.proxy.cfg.Logger.Warn("the proxy refused a caller", "from", p.sock.RemoteAddr(), "reason", why)
	}
}

// allow bounds a stranger, of whose next command so many bytes have come.
func (p *pass) allow(pending int) error {
	switch {
	case p.admitted:
		return nil
	case pending >= maxStrangerCommand:
		return protocolError("a command before AUTH may have 4 KiB")
	case p.commands >= maxStrangerCommands:
		return protocolError("too many commands before AUTH")
	}
	return nil
}

// login checks a password. A wrong one leaves the connection as it was.
func (s *session) login(user, attempt []byte) (problem string) {
	password := s.proxy.cfg.Access.Password
	if password == nil {
		return noPasswords
	}
	switch err := s.caller.Check(password, attempt); {
	case errors.Is(err, guess.ErrTooMany):
		s.proxy.metrics.denied.Inc()
		s.refused(err)
		return "ERR " + err.Error()
	case err != nil || string(user) != "default":
		s.proxy.metrics.denied.Inc()
		s.refused(errWrongPassword)
		return wrongPassword
	case !s.admit():
		s.quit = true
		return tooMany
	}
	return ""
}

func (r request) auth() {
	user, problem := []byte("default"), syntaxError
	if len(r.args) == 3 {
		user = r.args[1]
	}
	if len(r.args) <= 3 {
		problem = r.session.login(user, r.args[len(r.args)-1])
	}
	if problem != "" {
		r.fail(problem)
	} else {
		r.ok()
	}
}
