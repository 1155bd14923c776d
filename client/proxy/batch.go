package proxy

import (
	"errors"
	"fmt"

	"github.com/onehop-go/onehop/client"
	"github.com/onehop-go/onehop/transport/protocol"
)

const (
	// A batch takes no further command once it has this many commands or steps, or this many bytes.
	maxBatch      = 1024
	maxBatchBytes = 1 << 20
	maxAtOnce     = 2 * maxBatch // steps, since one command can have many more
	// A batch's reads share this much memory equally. A value that is larger
	// than its share is read again when its command is the next to be answered.
	readBudget = protocol.MaxValue
	maxReply   = 64 << 20 // bytes of values in the reply to one command
	spillAt    = 1 << 20  // bytes of replies that do not wait for the rest of their batch

	none = -1
)

// A batch is the commands that arrived together.
type batch struct {
	commands []command
	steps    []step
	latest   map[string]int // each key's last step
	text     []byte         // values to write, and replies known in advance
	size     int            // of the commands' arguments
	reads    int
	scan     *scan // of the last command, if that is SCAN
	out      []byte

	// The steps that are under way.
	picked  []int
	ops     []client.Op
	results []client.Result
}

// A command is a run of steps, and the way to answer from their results.
type command struct {
	from, to int
	answer   func(w writer, steps []step) []byte // called if none has failed
	text     []byte                              // the reply, if answer is nil
	resp3    bool
}

type access uint8

const (
	writes access = iota
	readsValue
	readsHead // only whether there is a row, and its TTL
)

// A step is a command's operation on one key.
type step struct {
	client.Result
	op     client.Op
	access access
	after  int  // the step before it on the same key, or none
	behind bool // an earlier batch, still running, has the same key
	state  state
}

type state uint8

const (
	waiting  state = iota
	oversize       // read, but its value was dropped
	done
)

func newBatch() *batch { return &batch{latest: map[string]int{}} }

func (b *batch) full() bool {
	return max(len(b.commands), len(b.steps)) >= maxBatch || b.size+len(b.text) >= maxBatchBytes || b.scan != nil
}

// reset empties the batch, and reports whether it is small enough to keep.
func (b *batch) reset() bool {
	if len(b.steps) > maxAtOnce {
		return false
	}
	clear(b.commands)
	clear(b.steps)
	clear(b.latest)
	b.commands, b.steps, b.size, b.reads, b.scan = b.commands[:0], b.steps[:0], 0, 0, nil
	b.text, b.out = emptied(b.text), emptied(b.out)
	return true
}

// keep copies bytes out of the parser's buffer.
func (b *batch) keep(p []byte) []byte {
	b.text = append(grow(b.text, len(p)), p...)
	return b.text[len(b.text)-len(p):]
}

// add gives the command that is being planned another step.
func (b *batch) add(a access, op client.Op) {
	after, ok := b.latest[op.Key()]
	if !ok {
		after = none
	}
	if a == readsValue {
		b.reads++
	}
	b.latest[op.Key()] = len(b.steps)
	b.steps = append(b.steps, step{op: op, access: a, after: after})
}

// follow holds back the steps on keys that an earlier batch has too. A scan has every key.
func (b *batch) follow(earlier *batch) {
	for i := range b.steps {
		if _, ok := earlier.latest[b.steps[i].op.Key()]; ok || earlier.scan != nil {
			b.steps[i].behind = true
		}
	}
}

// run takes all steps and answers all commands.
func (b *batch) run(c *conn) {
	turn, first := false, 0 // all steps before first are done
	for i := range b.commands {
		k := &b.commands[i]
		for size := 0; first < k.to; {
			switch s := &b.steps[first]; {
			case s.state == done:
				if size += len(s.Value); size > maxReply {
					s.Value, s.Err = nil, errReplyTooLarge
				}
				first++
			case s.behind && !turn:
				if !b.advance(c, first, turn) {
					c.awaitTurn(b)
					turn = true
				}
			case s.state == waiting:
				b.advance(c, first, turn)
			case size > maxReply:
				s.Err, s.state = errReplyTooLarge, done
			default:
				s.Result, s.state = c.client.Do(c.ctx, []client.Op{s.op})[0], done
			}
		}
		b.answer(k, c.metrics)
		if len(b.out) >= spillAt {
			c.spill(b)
		}
	}
	if b.scan != nil {
		c.awaitTurn(b) // it should see what the connection wrote before
		b.out = b.scan.run(c.ctx, c.client, b.out)
	}
}

var (
	errReplyTooLarge = errors.New("the values come to more than 64 MiB; ask for fewer keys at a time")
	errSkipped       = fmt.Errorf("%w: not sent, since an earlier command on the key got no answer", client.ErrUnavailable)
)

// advance takes, at once, every step that waits for no other. It reports whether there were any.
func (b *batch) advance(c *conn, first int, turn bool) bool {
	b.picked, b.ops = b.picked[:0], b.ops[:0]
	share := readBudget / max(1, b.reads)
	for i := first; i < min(len(b.steps), first+maxAtOnce); i++ {
		s := &b.steps[i]
		if s.state != waiting || s.behind && !turn {
			continue
		}
		if s.after != none {
			switch before := &b.steps[s.after]; {
			case before.state != done:
				continue
			case unanswered(before.Err): // a write may still land, and must not be overtaken
				s.Err, s.state = errSkipped, done
				continue
			case s.access == readsValue && before.access == readsValue && before.shareable(share):
				s.Result, s.state = before.Result, done // that read began after both had arrived
				continue
			}
		}
		op := s.op
		if s.access == readsValue {
			op = client.PeekOp(op.Key(), share)
		}
		b.picked, b.ops = append(b.picked, i), append(b.ops, op)
	}
	b.results = c.client.AppendDo(c.ctx, b.results[:0], b.ops)
	for j, i := range b.picked {
		s := &b.steps[i]
		if s.Result, s.state = b.results[j], done; s.Dropped && s.access == readsValue {
			s.state = oversize
		}
	}
	clear(b.ops)
	clear(b.results)
	return len(b.picked) > 0
}

// shareable reports whether a read still has its result, and that is within a limit.
func (s *step) shareable(limit int) bool {
	return s.Value != nil && len(s.Value) <= limit || errors.Is(s.Err, client.ErrNotFound)
}

// answer appends a command's reply to out.
func (b *batch) answer(k *command, m *metrics) {
	steps := b.steps[k.from:k.to]
	if k.answer == nil {
		b.out = append(b.out, k.text...)
	} else if text := failure(steps); text != "" {
		m.failed(text)
		b.out = appendError(b.out, text)
	} else {
		b.out = k.answer(writer{b.out, k.resp3}, steps)
	}
	for i := range steps {
		steps[i].Value = nil
	}
}
