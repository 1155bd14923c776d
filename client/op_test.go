package client_test

import (
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
)

func TestDoGivesEachOperationItsOwnResult(t *testing.T) {
	onCluster(t, func(r *rig) {
		for _, key := range []string{"get", "peek", "delete", "incr", "persist", "expire", "taken"} {
			r.is(r.Put(r.ctx, key, []byte("41"), client.TTL(time.Minute)), nil)
		}
		got := r.Do(r.ctx, []client.Op{
			client.GetOp("get"), client.PeekOp("peek", 1), client.DeleteOp("delete"), client.IncrOp("incr", 1),
			client.PersistOp("persist"), client.ExpireOp("expire", time.Hour), client.PutOp("taken", nil, client.IfAbsent()),
			client.GetOp("missing"), client.ExpireOp("get", 0),
		})
		for i, want := range []struct {
			value            string
			err              error
			existed, dropped bool
		}{
			{"41", nil, true, false}, {"", nil, true, true}, {"", nil, true, false}, {"42", nil, true, false},
			{"", nil, true, false}, {"", nil, true, false}, {"", client.ErrConflict, true, false},
			{"", client.ErrNotFound, false, false}, {"", client.ErrInvalid, false, false},
		} {
			r.is(got[i].Err, want.err)
			if g := got[i]; string(g.Value) != want.value || g.Existed != want.existed || g.Expiring != want.existed || g.Dropped != want.dropped {
				r.Errorf("result %d is %+v", i, g)
			}
		}
		r.is(r.Persist(r.ctx, "get"), nil)
		r.is(r.Expire(r.ctx, "persist", time.Second), nil)
		r.is(r.Expire(r.ctx, "missing", time.Second), client.ErrNotFound)
		time.Sleep(61 * time.Second)
		r.has("get", "41")
		r.has("expire", "41")
		r.lacks("persist")
		r.lacks("incr")
	})
}
