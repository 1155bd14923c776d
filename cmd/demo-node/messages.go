package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/cmd/demo-node/internal/local"
	"github.com/onehop-go/onehop/transport"
)

// patience is how long a command works in silence.
const patience = 2 * time.Second

// say prints a message for the user, apart from the results.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, local.MessagePrefix+format+"\n", args...)
}

// sayIfSlow prints a message unless the function it returns is called soon.
func sayIfSlow(format string, args ...any) (cancel func() bool) {
	return time.AfterFunc(patience, func() { say(format, args...) }).Stop
}

// advice returns a remedy for the failures that many commands share.
func advice(err error) string {
	const portInUseOnWindows = syscall.Errno(10048)
	switch {
	case errors.Is(err, transport.ErrRefused):
		return "\nPoint --seeds at a running node, or start a cluster with \"demo-node up\""
	case errors.Is(err, syscall.EADDRINUSE), errors.Is(err, portInUseOnWindows):
		return "; stop what uses that port, or choose another (--listen, --admin, or for up, --port)"
	}
	return ""
}

// aftermath keeps what an interrupted command has to say beyond that it was.
func aftermath(err error) string {
	cause, rest, canceled := strings.Cut(err.Error(), context.Canceled.Error())
	// A call that was cut short blames the cluster for not answering.
	misleading := errors.Is(err, client.ErrUnavailable) && !errors.Is(err, client.ErrOutcomeUnknown)
	if canceled && (cause == "" || misleading) {
		return strings.TrimPrefix(rest, ")")
	}
	return ": " + err.Error()
}
