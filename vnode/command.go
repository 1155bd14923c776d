package vnode

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/onehop-go/onehop/transport"
	"github.com/onehop-go/onehop/transport/protocol"
	"github.com/onehop-go/onehop/vnode/internal/steward"
)

// handleCommand returns once the members that answer have the order's epoch,
// so that whichever of them is asked next knows of a new table.
func (n *Node) handleCommand(ctx context.Context, o protocol.Order) (none struct{}, err error) {
	if n.topology() == nil {
		return none, protocol.ErrNotFounded
	}
	if err := n.order(ctx, steward.Report{Order: &o}); err != nil {
		return none, err
	}
	t := n.topology()
	_ = persist(ctx, func(ctx context.Context) error { // the order stands, however slow they are
		answers, _, _ := n.census(ctx, t)
		if slices.ContainsFunc(slices.Collect(maps.Values(answers)), func(h hail) bool { return h.Epoch < t.Epoch() }) {
			return errors.New("a member is behind")
		}
		return nil
	})
	return none, nil
}

// order carries an operator's order to the steward, and adopts the outcome.
func (n *Node) order(ctx context.Context, r steward.Report) error {
	r.From, r.Wish = n.self, n.reporter.currentWish()
	var v verdict
	err := persist(ctx, func(ctx context.Context) (err error) {
		v, err = n.tell(ctx, r)
		if err != nil && r.Order != nil && !errors.Is(err, errNoSteward) && !errors.Is(err, transport.ErrNotSent) {
			r.Order = new(*r.Order) // the steward may still be reading the last
			r.Order.Repeat = true
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case v.Refusal == steward.Pending:
		return &transport.Error{Code: protocol.ErrPending.Code, Text: v.Refusal}
	case v.Refusal != "":
		return refusal(v.Refusal)
	}
	return n.await(ctx, v.Hail.Epoch, v.Leader)
}
