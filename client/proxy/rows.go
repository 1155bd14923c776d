package proxy

import (
	"math"
	"time"

	"github.com/onehop-go/onehop/client"
)

// Longer times to live are cut to this, which fits a time.Duration.
const maxTTL = 250 * 365 * 24 * time.Hour

func (r request) get() {
	r.add(readsValue, client.GetOp(r.key()))
	r.then(answerValue)
}

func (r request) mget() {
	for _, key := range r.args[1:] {
		r.add(readsValue, client.GetOp(string(key)))
	}
	r.then(answerValues)
}

func (r request) exists() { r.head(answerExisted) }

func (r request) head(answer func(writer, []step) []byte) {
	for _, key := range r.args[1:] {
		r.add(readsHead, client.PeekOp(string(key), 0))
	}
	r.then(answer)
}

func (r request) set() {
	var (
		nx, xx bool
		unit   time.Duration
		amount []byte
	)
	for rest := r.args[3:]; len(rest) > 0; rest = rest[1:] {
		switch option := rest[0]; {
		case is(option, "nx") && !xx:
			nx = true
		case is(option, "xx") && !nx:
			xx = true
		case is(option, "ex") && unit != time.Millisecond && len(rest) > 1:
			unit, amount, rest = time.Second, rest[1], rest[1:]
		case is(option, "px") && unit != time.Second && len(rest) > 1:
			unit, amount, rest = time.Millisecond, rest[1], rest[1:]
		case is(option, "keepttl"), is(option, "get"), is(option, "exat"), is(option, "pxat"), is(option, "ifeq"):
			r.fail(syntaxError + ": the proxy's SET takes only EX, PX, NX and XX")
			return
		default:
			r.fail(syntaxError)
			return
		}
	}
	var condition client.WriteOption
	if nx {
		condition = client.IfAbsent()
	} else if xx {
		condition = client.IfPresent()
	}
	r.put(r.args[2], condition, amount, unit)
}

func (r request) setex(unit time.Duration) { r.put(r.args[3], client.WriteOption{}, r.args[2], unit) }

// put plans a write that expires after an amount of a unit, or never if the unit is 0.
func (r request) put(value []byte, condition client.WriteOption, amount []byte, unit time.Duration) {
	var expiry client.WriteOption
	if unit != 0 {
		ttl, ok := r.duration(amount, unit, 1)
		if !ok {
			return
		}
		expiry = client.TTL(ttl)
	}
	r.add(writes, client.PutOp(r.key(), r.keep(value), condition, expiry))
	r.then(answerStored)
}

// duration reads a time to live of at least some amount, or fails the command.
// Like Redis, it refuses one whose end overflows a count of milliseconds.
func (r request) duration(amount []byte, unit time.Duration, least int64) (time.Duration, bool) {
	switch n, ok := integer(amount); {
	case !ok:
		r.fail(notInteger)
	case n < least || n > (math.MaxInt64-time.Now().UnixMilli())/unit.Milliseconds():
		r.fail("ERR invalid expire time in '" + r.name() + "' command")
	default:
		return min(time.Duration(max(0, n)), maxTTL/unit) * unit, true
	}
	return 0, false
}

func (r request) setnx() {
	r.add(writes, client.PutOp(r.key(), r.keep(r.args[2]), client.IfAbsent()))
	r.then(answerApplied)
}

func (r request) mset() {
	for i := 1; i < len(r.args); i += 2 {
		r.add(writes, client.PutOp(string(r.args[i]), r.keep(r.args[i+1])))
	}
	r.then(answerStored)
}

func (r request) del() {
	for _, key := range r.args[1:] {
		r.add(writes, client.DeleteOp(string(key)))
	}
	r.then(answerExisted)
}

func (r request) incr(delta int64) {
	r.add(writes, client.IncrOp(r.key(), delta))
	r.then(answerSum)
}

func (r request) incrby(sign int64) {
	switch n, ok := integer(r.args[2]); {
	case !ok:
		r.fail(notInteger)
	case sign < 0 && n == math.MinInt64:
		r.fail("ERR decrement would overflow")
	default:
		r.incr(sign * n)
	}
}

func (r request) expire(unit time.Duration) {
	if len(r.args) > 3 {
		r.fail("ERR Unsupported option " + string(r.args[3][:min(len(r.args[3]), maxQuoted)]))
		return
	}
	ttl, ok := r.duration(r.args[2], unit, math.MinInt64/unit.Milliseconds())
	if !ok {
		return
	}
	if ttl > 0 {
		r.add(writes, client.ExpireOp(r.key(), ttl))
	} else {
		r.add(writes, client.DeleteOp(r.key()))
	}
	r.then(answerExisted)
}

func (r request) persist() {
	r.add(writes, client.PersistOp(r.key()))
	r.then(answerExpiring)
}

func answerValue(w writer, steps []step) []byte {
	if !steps[0].Existed {
		return w.null()
	}
	return appendBulk(w.buf, steps[0].Value)
}

func answerValues(w writer, steps []step) []byte {
	w.buf = appendArray(w.buf, len(steps))
	for i := range steps {
		w.buf = answerValue(w, steps[i:])
	}
	return w.buf
}

func answerStored(w writer, steps []step) []byte {
	if steps[0].Err != nil {
		return w.null()
	}
	return append(w.buf, okReply...)
}

func answerSum(w writer, steps []step) []byte {
	return append(append(append(w.buf, ':'), steps[0].Value...), crlf...)
}

var (
	answerExisted  = counting(func(s *step) bool { return s.Existed })
	answerExpiring = counting(func(s *step) bool { return s.Expiring })
	answerApplied  = counting(func(s *step) bool { return s.Err == nil })
	answerTTL      = timeLeft(time.Second)
	answerPTTL     = timeLeft(time.Millisecond)
)

func counting(counts func(*step) bool) func(writer, []step) []byte {
	return func(w writer, steps []step) []byte {
		var n int64
		for i := range steps {
			if counts(&steps[i]) {
				n++
			}
		}
		return appendInt(w.buf, n)
	}
}

func timeLeft(unit time.Duration) func(writer, []step) []byte {
	const noRow, noExpiry = -2, -1
	return func(w writer, steps []step) []byte {
		switch s := &steps[0]; {
		case !s.Existed:
			return appendInt(w.buf, noRow)
		case !s.Expiring:
			return appendInt(w.buf, noExpiry)
		default:
			return appendInt(w.buf, int64(s.TTL.Round(unit)/unit))
		}
	}
}
