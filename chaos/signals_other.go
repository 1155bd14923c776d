//go:build !unix

package chaos

import (
	"errors"
	"syscall"
)

const canFreeze = false

func childAttributes() *syscall.SysProcAttr { return nil }

func (p *process) terminate() { p.send(command{Stop: true}) }

func (p *process) freeze(bool) error {
	return errors.New("this system cannot freeze a process; use a simulated cluster")
}
