package local

import (
	"context"
	"errors"
	"testing"
)

func TestInterruptedWaitDoesNotBlameTheCluster(t *testing.T) {
	unsettled := errors.New("not settled")
	for cause, want := range map[error]error{
		errNodeEnded:            errNodeEnded,
		errors.New("interrupt"): context.Canceled,
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		if cancel(cause); !errors.Is(blame(ctx, unsettled), want) {
			t.Errorf("after %q: got %v, want %v", cause, blame(ctx, unsettled), want)
		}
	}
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if got := blame(late, unsettled); !errors.Is(got, unsettled) {
		t.Errorf("after a time-out: got %v", got)
	}
}
