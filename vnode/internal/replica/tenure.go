package replica

import "context"

// tenure is one spell of serving one span, as application code sees it.
type tenure struct {
	ctx    context.Context
	cancel context.CancelFunc
}

func (t *tenure) end() {
	if t != nil {
		t.cancel()
	}
}

func (s *Set) tenure(r *replica) *tenure {
	p := r.primary
	if p.tenure == nil {
		p.tenure = new(tenure)
		p.tenure.ctx, p.tenure.cancel = context.WithCancel(s.ctx)
	}
	return p.tenure
}

// announce tells the application of a range that this node has begun to serve.
// The token is the epoch: any later owner is appointed at a greater one.
func (s *Set) announce(r *replica) {
	if p := r.primary; s.Own != nil && p.phase == serving && p.tenure == nil {
		go s.Own(s.tenure(r).ctx, s.tableOf(r), r.Span, s.topo.Epoch())
	}
}
