package replica_test

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/onehop-go/onehop/ring"
	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/codec"
	"github.com/onehop-go/onehop/transport/protocol"
)

// absent stands for the value of a row that does not exist.
const absent = "(absent)"

func get(key string) protocol.Request { return protocol.Request{Key: key} }

// write returns a new write on a lane of its own. Sending it twice is a retry.
func (r *rig) write(op protocol.Op, key, value string) protocol.Request {
	r.lanes++
	id := protocol.WriteID{Writer: protocol.Writer{Client: 1, Lane: r.lanes}, Seq: 1, Sent: time.Now().UnixMilli()}
	return protocol.Request{Op: op, Key: key, Value: []byte(value), Delta: 1, ID: id}
}

func (r *rig) put(key, value string) protocol.Request { return r.write(protocol.OpPut, key, value) }
func (r *rig) del(key string) protocol.Request        { return r.write(protocol.OpDelete, key, "") }
func (r *rig) incr(key string) protocol.Request       { return r.write(protocol.OpIncr, key, "") }

// create is a put that fails if there is a row.
func (r *rig) create(key, value string) protocol.Request {
	q := r.put(key, value)
	q.Flags = protocol.IfAbsent
	return q
}

func (r *rig) rowKey(key string) []byte { return r.topology().Tables()[0].AppendRowKey(nil, key) }

// rangeOf returns the span of a key's range.
func (r *rig) rangeOf(key string) ring.Span {
	t := r.topology()
	return t.Range(t.Locate(r.rowKey(key))).Span
}

// keysIn returns n keys of a span, in the order of their rows.
func (r *rig) keysIn(span ring.Span, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := fmt.Sprint("k", i); span.Contains(r.rowKey(key)) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return bytes.Compare(r.rowKey(a), r.rowKey(b)) })
	return keys
}

// attempt is one request to one node.
type attempt struct {
	rig   *rig
	what  string
	done  chan struct{}
	reply protocol.Reply
	err   error
}

func (n *node) link() *transport.Link { return n.rig.callers.Link(n.Addr, transport.Identity{}) }

func (n *node) send(q protocol.Request) *attempt {
	ctx := n.rig.Context()
	k := &attempt{rig: n.rig, what: fmt.Sprintf("operation %d on %q at %s", q.Op, q.Key, n.Name), done: make(chan struct{})}
	must(must(n.link().Conn(ctx)).Send(ctx, transport.Call{Kind: protocol.KindRow, Body: &q, Receiver: k, Patience: 10 * time.Second}))
	return k
}

func (k *attempt) Receive(body *codec.Reader, err error) {
	if k.err = err; err == nil {
		k.reply.Decode(body)
		k.reply.Value = bytes.Clone(k.reply.Value)
	}
	close(k.done)
}

// waits checks that there is still no reply after a moment.
func (k *attempt) waits() *attempt {
	k.rig.Helper()
	select {
	case <-k.done:
		k.rig.Fatalf("%s did not wait: status %d, %q, %v", k.what, k.reply.Status, k.reply.Value, k.err)
	case <-time.After(moment):
	}
	return k
}

func (k *attempt) is(want protocol.Status) *attempt {
	k.rig.Helper()
	if <-k.done; k.err != nil || k.reply.Status != want {
		k.rig.Fatalf("%s: status %d, %q, %v; want status %d", k.what, k.reply.Status, k.reply.Value, k.err, want)
	}
	return k
}

func (k *attempt) gives(want string) {
	k.rig.Helper()
	if want == absent {
		k.is(protocol.NotFound)
	} else if got := k.is(protocol.OK).reply.Value; string(got) != want {
		k.rig.Fatalf("%s gave %q, want %q", k.what, got, want)
	}
}

// do sends requests one by one, and wants each to succeed.
func (n *node) do(requests ...protocol.Request) {
	n.rig.Helper()
	for _, q := range requests {
		n.send(q).is(protocol.OK)
	}
}

// lease has a primary get fresh leases, unless it has some with much time left.
func (n *node) lease() {
	n.rig.Helper()
	n.send(get("nobody writes this")).gives(absent)
}

// stores checks a row in the node's store, whatever the node would answer.
func (n *node) stores(key, want string) {
	n.rig.Helper()
	row, found, err := n.disk.Get(n.rig.rowKey(key), nil)
	got := absent
	if found {
		got = string(row.Value)
	}
	if err != nil || got != want {
		n.rig.Fatalf("%s stores %.20q under %q, %v; want %.20q", n.Name, got, key, err, want)
	}
}

// page is the outcome of a scan request.
type page struct {
	protocol.ScanReply
	err error
}

func (n *node) scan(spans ...ring.Span) <-chan page {
	done := make(chan page, 1)
	go func() {
		reply, err := protocol.Scan.Call(n.rig.Context(), n.link(), protocol.ScanRequest{Spans: spans})
		done <- page{reply, err}
	}()
	return done
}

// declinesScan checks that the node hands a key's range back unread.
func (n *node) declinesScan(key string) {
	n.rig.Helper()
	span := n.rig.rangeOf(key)
	if p := <-n.scan(span); p.err != nil || len(p.Rows) > 0 || !slices.Equal(p.Rest, []ring.Span{span}) {
		n.rig.Fatalf("%s read %d rows and left %d spans, %v", n.Name, len(p.Rows), len(p.Rest), p.err)
	}
}
