package membership_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onehop-go/onehop/chaos/simnet"
	"github.com/onehop-go/onehop/membership"
	"github.com/onehop-go/onehop/transport"
)

func TestAdvertised(t *testing.T) {
	for _, tc := range []struct{ listen, advertise, want string }{
		{"127.0.0.1:7101", "", "127.0.0.1:7101"},
		{"0.0.0.0:7101", "10.0.0.1:80", "10.0.0.1:80"},
		{"0.0.0.0:7101", "db-1.example", "db-1.example:7101"},
		{"[::]:7101", "fd00::1", "[fd00::1]:7101"},
		{"[::]:7101", "[fd00::1]", "[fd00::1]:7101"},
		{"0.0.0.0:7101", "", ""},
		{"[::]:7101", "", ""},
		{"10.0.0.1:7101", "0.0.0.0", ""},
		{"10.0.0.1:7101", ":7101", ""},
		{"10.0.0.1:7101", "a:0", ""},
		{"10.0.0.1:7101", "a:65536", ""},
		{"10.0.0.1:7101", "224.0.0.1", ""},
		{"10.0.0.1:7101", "[fe80::1%eth0]:1", ""},
		{"10.0.0.1:7101", "http://a:1", ""},
		{"10.0.0.1:7101", "a b", ""},
		{"10.0.0.1:7101", strings.Repeat("a", 600), ""},
	} {
		got, err := membership.Advertised(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(tc.listen)), tc.advertise)
		if got != tc.want || (err != nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), "advertise") {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}

func TestStartRefusesBadConfigAndFreesThePort(t *testing.T) {
	for want, cfg := range map[string]config{
		"name":             {Name: strings.Repeat("n", 600), Listen: addr(1)},
		"host:port":        {Name: "a"},
		"--advertise":      {Name: "a", Listen: ":7101"},
		"does not resolve": {Name: "a", Listen: ":7101", Advertise: "unknown"},
		`seed "b"`:         {Name: "a", Listen: addr(1), Join: []string{"b"}},
	} {
		cfg.Network = simnet.New(1).Host(ip(1))
		if _, err := membership.Start(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %s", err, want)
		}
		if _, _, err := membership.Listen(cfg.Network, addr(1)); err != nil {
			t.Errorf("after a bad %s: %v", want, err)
		}
	}
}

func TestOnRealSockets(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	streams, packets, err := membership.Listen(transport.System{}, "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	a, err := membership.Start(config{Name: "a", Streams: streams, Packets: packets})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	b, err := membership.Start(config{Name: "b", Listen: "127.0.0.1:0", Join: []string{streams.Addr().String()}})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	await := func(ok func() bool) {
		for changed := a.Changed(); !ok(); changed = a.Changed() {
			<-changed
		}
	}
	await(func() bool { return len(a.Peers()) == 2 })
	b.Announce(3)
	await(func() bool { epoch, _ := a.Newest(); return epoch == 3 })
	b.Close()
	await(func() bool { return !a.Peers()[1].Alive })

	a.Close()
	if streams, packets, err = membership.Listen(transport.System{}, streams.Addr().String()); err != nil {
		t.Fatalf("the port is not free again: %v", err)
	}
	streams.Close()
	packets.Close()
}
