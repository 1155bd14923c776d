//go:build unix

package chaos

import (
	"errors"
	"os"
	"syscall"
)

const canFreeze = true

func (p *process) terminate() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended
}

func (p *process) freeze(on bool) error {
	signal := syscall.SIGCONT
	if on {
		signal = syscall.SIGSTOP
	}
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
