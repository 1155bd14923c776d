package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/onehop-go/onehop/cmd/demo-node/internal/terminal"
)

// openInput opens a file, or standard input for "-", and names it for messages. The size is 0 for a stream.
func openInput(path string) (file *os.File, name string, size int64, err error) {
	if path == "-" {
		return stdin(), "standard input", 0, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		return nil, "", 0, fmt.Errorf("%s is a folder; name a file", path)
	case info.Mode().IsRegular():
		size = info.Size()
	}
	file, err = os.Open(path)
	return file, path, size, err
}

// confirm asks the user, if there is one at a terminal.
func confirm(ctx context.Context, question string) bool {
	if !terminal.Is(os.Stdin) {
		return false
	}
	fmt.Fprint(os.Stderr, question)
	answer, err := bufio.NewReader(terminal.Interruptible(ctx, os.Stdin)).ReadString('\n')
	return err == nil && strings.EqualFold(strings.TrimSpace(answer), "yes")
}

// stdin returns standard input, and tells a user at a terminal that it is awaited.
func stdin() *os.File {
	if terminal.Is(os.Stdin) {
		say("reading standard input; end it with Ctrl-D, or on Windows Ctrl-Z")
	}
	return os.Stdin
}
