package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/onehop-go/onehop/transport/secure"
	"github.com/onehop-go/onehop/transport/web"
)

// portFlags belong to commands that listen.
type portFlags struct {
	Admin             string `group:"Admin port" placeholder:"ADDR" help:"Address for HTTP: /metrics, /healthz, /readyz, and a node's dashboard. Port 0 picks a free one."`
	AdminPasswordFile string `group:"Admin port" placeholder:"FILE" help:"Its password, or set ONEHOP_ADMIN_PASSWORD. Beyond loopback, only the health paths work without one."`
	AdminCert         string `group:"Admin port" placeholder:"FILE" help:"A certificate, in PEM, with which it serves HTTPS. A password needs one beyond loopback."`
	AdminKey          string `group:"Admin port" placeholder:"FILE" help:"That certificate's private key."`
	Insecure          bool   `group:"Security" help:"Listen beyond loopback without a secret, password or certificate. Whoever can reach the port can read and change everything."`
}

func (f *portFlags) checkPort() error {
	if f.Admin == "" {
		return nil
	}
	return cmp.Or(checkAddrs("--admin", []string{f.Admin}), together("--admin-cert", f.AdminCert, "--admin-key", f.AdminKey))
}

func (f *portFlags) adminAccess(log *slog.Logger) (secure.Access, error) {
	if f.Admin == "" {
		return secure.Access{}, nil
	}
	return loadAccess(f.AdminPasswordFile, "ONEHOP_ADMIN_PASSWORD", f.AdminCert, f.AdminKey, log)
}

// listenAdmin opens the admin port of a command that is no node.
func (f *portFlags) listenAdmin(credentials *secure.Credentials, log *slog.Logger) (*web.Port, error) {
	access, err := f.adminAccess(log)
	if err != nil {
		return nil, err
	}
	return web.Listen(web.Config{Addr: f.Admin, Access: access, Credentials: credentials, Insecure: f.Insecure, Logger: log})
}

// loadAccess takes a password from a file or else a variable: never a flag, which other users can see.
func loadAccess(passwordFile, variable, cert, key string, log *slog.Logger) (access secure.Access, err error) {
	if passwordFile != "" {
		access.Password, err = secure.LoadPassword(passwordFile, log)
	} else if text := os.Getenv(variable); text != "" {
		if access.Password, err = secure.NewPassword(text); err != nil {
			err = fmt.Errorf("%s: %w", variable, err)
		}
	}
	if err == nil && cert != "" {
		access.TLS, err = secure.LoadCertificate(cert, key, log)
	}
	return access, err
}
