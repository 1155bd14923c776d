package story

import (
	"strings"
	"testing"
	"time"

	"github.com/onehop-go/onehop/client"
)

func TestVerdictNoticesEveryKindOfHarm(t *testing.T) {
	rows, err := ReadRows(strings.NewReader(`{"k":"a","old":true} {"k":"a"}`), "k")
	if err != nil {
		t.Fatal(err)
	}
	doc := client.Item{Key: "a", Value: []byte("\x81\xa1k\xa1a"), Document: true}
	counter := client.Item{Key: "n", Value: []byte("7")}
	for name, tc := range map[string]struct {
		held []client.Item
		want Verdict
	}{
		"intact":     {[]client.Item{doc, counter}, Verdict{Loaded: 1, Written: 1}},
		"lost":       {[]client.Item{counter}, Verdict{Written: 1, Missing: 1}},
		"changed":    {[]client.Item{{Key: "a", Value: []byte{0x80}, Document: true}, counter}, Verdict{Written: 1, Damaged: 1}},
		"off by one": {[]client.Item{doc, {Key: "n", Value: []byte("8")}}, Verdict{Loaded: 1, Damaged: 1}},
		"twice":      {[]client.Item{doc, doc}, Verdict{Loaded: 1, Missing: 1, Unwanted: 1}},
		"stranger":   {[]client.Item{doc, counter, {Key: "x"}}, Verdict{Loaded: 1, Written: 1, Unwanted: 1}},
	} {
		got, err := compare(func(yield func(client.Item, error) bool) {
			for _, item := range tc.held {
				yield(item, nil)
			}
		}, rows, map[string]int64{"n": 7})
		if err != nil || got != tc.want || (got.Err() == nil) != (name == "intact") {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, tc.want)
		}
	}
}

func TestOneBadCallFailsTheVerdict(t *testing.T) {
	for _, bad := range []error{judge("k", false, nil), judge("k", true, client.ErrNotFound), judge("k", true, client.ErrUnavailable)} {
		var v Verdict
		v.Calls.add(time.Second, bad)
		v.Calls.add(time.Millisecond, judge("k", true, nil))
		if v.Err() == nil || v.Calls.Errors+v.Calls.Wrong != 1 || v.Calls.Stall != time.Second {
			t.Errorf("after %v: got %+v", bad, v)
		}
	}
}
