//go:build !windows

package transport

import "syscall"

// ErrRefused is the error of a dial that reached a host where nothing listens.
var ErrRefused error = syscall.ECONNREFUSED
