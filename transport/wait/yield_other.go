//go:build !linux

package wait

import "runtime"

// yield lets other goroutines run. Only on Linux does it let other processes.
func yield() { runtime.Gosched() }
