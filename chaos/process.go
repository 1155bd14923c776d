package chaos

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// process is one run of a node as a child process.
type process struct {
	cmd      *exec.Cmd
	commands io.Writer
	ended    chan struct{}
	err      error // set before ended is closed
}

// attend reads the child's standard output to its end, and then reaps it.
func (p *process) attend(stdout io.Reader, log io.Writer, ready chan<- bool) {
	defer close(ready)
	lines := bufio.NewReader(stdout)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		if line == readyLine {
			ready <- true
			break
		}
		_, _ = io.WriteString(log, line) // the journal takes everything
	}
	_, _ = io.Copy(log, lines)
	p.err = p.cmd.Wait()
	close(p.ended)
}

// send ignores errors: they mean that the process has ended, which wait reports.
func (p *process) send(c command) { _ = json.NewEncoder(p.commands).Encode(c) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.ended
}

func (p *process) stop() error {
	p.terminate()
	select {
	case <-p.ended:
		return p.err
	case <-time.After(stopLimit):
		p.kill()
		return fmt.Errorf("it was still running %v after it was told to end", stopLimit)
	}
}

func (p *process) wait() error {
	<-p.ended
	return p.err
}
