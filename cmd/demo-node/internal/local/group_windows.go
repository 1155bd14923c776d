package local

import "syscall"

// ownGroup keeps the console's Ctrl-C from a node, which its parent stops.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
