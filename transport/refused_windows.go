package transport

import "golang.org/x/sys/windows"

// ErrRefused is the error of a dial that reached a host where nothing listens.
var ErrRefused error = windows.WSAECONNREFUSED
