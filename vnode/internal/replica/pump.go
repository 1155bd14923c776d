package replica

import (
	"sync/atomic"

	"github.com/onehop-go/onehop/transport/wait"
)

// pump starts the streams that have something to send. A connection's reader
// holds it during a buffer of writes, and then runs it, so that they all leave
// in one batch. pumpLoop runs it for everybody else.
type pump struct {
	streams list[*stream]
	wanted  wait.Signal
	holds   atomic.Int32
}

// want sees to it that the pump runs soon.
func (p *pump) want() {
	if p.holds.Load() <= 0 {
		p.wanted.Send()
	}
}

// hold promises a release, with no long wait before it.
func (p *pump) hold() { p.holds.Add(1) }

// release needs the caller to hold no lock.
func (p *pump) release() {
	p.holds.Add(-1)
	p.run()
}

func (p *pump) run() {
	for _, st := range p.streams.take() {
		st.start()
	}
}

func (s *Set) pumpLoop() {
	for s.pump.wanted.Wait(s.ctx) {
		s.pump.run()
	}
}

// holding and releasing are tasks, to go around a reader's others. If one of
// those blocks, the rest go on without it, and so does the release.
type (
	holding   struct{ *pump }
	releasing struct{ *pump }
)

func (t holding) Run()   { t.hold() }
func (t releasing) Run() { t.release() }
