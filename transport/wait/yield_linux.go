package wait

import "syscall"

// yield lets a thread that is waiting for this core run now. Linux would leave
// it waiting for the end of our time slice, which is a hundred reads long.
func yield() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) } // it cannot fail
