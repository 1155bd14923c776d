//go:build unix

package local

import "syscall"

// ownGroup keeps the terminal's Ctrl-C from a node, which its parent stops.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
