package chaos

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child. A child ends when its
// standard input does; should its parent die while it is frozen, the kernel
// wakes it so that it notices.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGCONT}
}
