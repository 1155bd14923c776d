package proxy

import (
	"errors"
	"strings"

	"github.com/onehop-go/onehop/client"
)

// Redis's own words, which programs match.
const (
	notInteger  = "ERR value is not an integer or out of range"
	overflow    = "ERR increment or decrement would overflow"
	syntaxError = "ERR syntax error"
)

func unanswered(err error) bool {
	return err != nil && (errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrOutcomeUnknown))
}

// failure returns the error reply to a command, or "" if all its steps have answers.
func failure(steps []step) string {
	var failed error
	applied := false
	for i := range steps {
		switch s := &steps[i]; {
		case s.Err == nil:
			applied = applied || s.access == writes
		case errors.Is(s.Err, client.ErrNotFound), errors.Is(s.Err, client.ErrConflict):
		case failed == nil, errors.Is(s.Err, client.ErrOutcomeUnknown):
			failed = s.Err
		}
	}
	switch {
	case failed == nil:
		return ""
	case applied:
		return "UNKNOWN only some of the keys were written: " + failed.Error()
	}
	return explain(failed)
}

// explain words an error of the client. It avoids the first words on which
// Redis clients send a command again by themselves, such as TRYAGAIN, LOADING
// and CLUSTERDOWN: the client has done all the retrying that is safe.
func explain(err error) string {
	switch text := err.Error(); {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return "UNKNOWN the write may have been applied, or may yet be" + strings.TrimPrefix(text, client.ErrOutcomeUnknown.Error())
	case errors.Is(err, client.ErrUnavailable):
		return "UNAVAILABLE nothing was applied" + strings.TrimPrefix(text, client.ErrUnavailable.Error())
	case errors.Is(err, client.ErrInvalid) && strings.HasSuffix(text, "overflow a 64-bit integer"):
		return overflow
	case errors.Is(err, client.ErrInvalid) && strings.HasSuffix(text, "64-bit decimal integer"):
		return notInteger
	default:
		return "ERR " + text
	}
}
