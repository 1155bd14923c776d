//go:build unix && !linux

package chaos

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child. A child ends when its
// standard input does; should its parent die while it is frozen, its process
// group is orphaned, and the kernel wakes it.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
