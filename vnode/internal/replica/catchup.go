package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/wait"
)

const (
	maxLessonRanges = 1024
	lessonSeconds   = 2                      // of copying at the throttle, so that progress is recorded as it is made
	lessonPause     = 250 * time.Millisecond // after a failure
)

// Claim asks the steward to record a learner as in sync, if the range that
// starts at Start is still at that revision.
type Claim struct {
	Start    string
	Revision uint64
	Learner  ring.NodeID
}

// lesson brings one learner level in some ranges. A range drops out of it when
// its revision changes.
type lesson struct {
	*Set
	learner    *peer
	spans      []ring.Span
	urgent     bool // some range is refusing writes for want of copies
	unsent     int  // bytes of the page being filled
	unsentRows int
	out        *codec.Writer
}

func (s *Set) teachLoop(ctx context.Context, p *peer) {
	for p.teaching.Wait(ctx) {
		leisure, cancel := context.WithCancel(ctx)
		p.leisure.Store(&cancel)
		l := s.planLesson(p)
		var err error
		switch {
		case l.urgent:
			err = l.run(ctx)
		case len(l.spans) > 0:
			err = l.run(leisure)
		}
		hurried := leisure.Err() != nil && !l.urgent
		if cancel(); len(l.spans) == 0 && err == nil {
			continue
		}
		l.each(func(r *replica, f *follower) {
			if f.standing < claimed {
				r.primary.followers = slices.DeleteFunc(r.primary.followers, func(f follower) bool { return f.lesson == l })
				s.commit(r)
			}
		})
		if err != nil && !hurried {
			s.Logger.Debug("catch-up interrupted", "learner", p.id, "error", err)
			wait.For(ctx, lessonPause)
		}
		p.teaching.Send()
	}
}

// planLesson picks ranges that the peer has yet to learn: those that refuse writes, if any do.
func (s *Set) planLesson(p *peer) *lesson {
	l := &lesson{Set: s, learner: p, out: codec.NewWriter()}
	var bytes int64
	s.eachLed(func(r *replica) {
		if !l.needs(r) {
			return
		}
		urgent := !r.primary.writable
		if urgent && !l.urgent {
			l.spans, l.urgent, bytes = nil, true, 0
		}
		if urgent == l.urgent && len(l.spans) < maxLessonRanges && bytes/lessonSeconds < s.topo.Settings().Throttle {
			l.spans, bytes = append(l.spans, r.Span), bytes+r.size.bytes
		}
	})
	return l
}

func (l *lesson) needs(r *replica) bool {
	return r.primary.phase == serving && slices.Contains(r.Learners, l.learner.id) && r.primary.follower(l.learner.stream) == nil
}

// at calls f, with the locks held, if the range that holds key is still part of the lesson.
func (l *lesson) at(key string, f func(*replica, *follower)) {
	l.leading(key, func(r *replica) {
		if learner := r.primary.follower(l.learner.stream); learner != nil && learner.lesson == l {
			f(r, learner)
		}
	})
}

func (l *lesson) each(f func(*replica, *follower)) {
	for _, span := range l.spans {
		l.at(span.Start, f)
	}
}

// send puts an entry in the learner's stream alone, in order with the range's writes.
func (l *lesson) send(r *replica, e *entry) {
	e.order = ring.Version{Term: r.Term, Seq: l.seq.Add(1)}
	it := newItem(l.out, *e)
	l.unsent, l.unsentRows = l.unsent+len(it.data), l.unsentRows+1
	l.learner.stream.enqueue(it) // the end of the page flushes it
}

func (l *lesson) run(ctx context.Context) error {
	st := l.learner.stream
	if err := st.flush(ctx); err != nil { // no use in sending writes to a learner that is out of reach
		return err
	}
	l.attach()
	if err := st.flush(ctx); err != nil {
		return err
	}
	if err := l.copyRows(ctx); err != nil {
		return err
	}

	// Once a barrier has passed with the learner awaited, it has every committed
	// write, and all that it was sent without a mark is committed.
	results := l.journal.snapshot()
	passed, barriers := make(outcomes, len(l.spans)), 0
	l.each(func(r *replica, f *follower) {
		f.standing = awaited
		st.awaited.Store(true)
		if l.order(r, passed, entry{kind: barrier, key: []byte(r.Start)}) {
			barriers++
		}
	})
	if failure := passed.wait(ctx.Done(), barriers); failure != "" {
		return errors.New(failure)
	}
	var level []ring.Span
	l.each(func(r *replica, _ *follower) { level = append(level, r.Span) })
	for page := range export(results, level) {
		if _, _, err := l.exchange(ctx, resultsMethod, l.learner.id, page); err != nil {
			return err
		}
	}

	var claims []Claim
	l.each(func(r *replica, f *follower) {
		f.standing = claimed
		claims = append(claims, Claim{r.Start, r.Revision, l.learner.id})
	})
	l.claims.add(claims...)
	l.Node.Alert()
	return nil
}

// attach starts to send the learner the ranges' writes.
func (l *lesson) attach() {
	for _, span := range l.spans {
		l.leading(span.Start, func(r *replica) {
			if r.Span != span || !l.needs(r) {
				return
			}
			e := entry{kind: reset, key: []byte(r.Start)}
			f := follower{stream: l.learner.stream, lesson: l, since: l.seq.Load(), fenced: true}
			r.primary.followers = append(r.primary.followers, f)
			l.send(r, &e)
		})
	}
}

// Claims returns the claims that the steward has yet to act on. The primary
// waits for their learners until then, whatever reply it gets.
func (s *Set) Claims() []Claim {
	s.mu.RLock()
	defer s.mu.RUnlock()
	open := slices.DeleteFunc(s.claims.take(), func(c Claim) bool {
		r := s.at([]byte(c.Start))
		return r == nil || r.Revision != c.Revision
	})
	s.claims.add(open...)
	return open
}
