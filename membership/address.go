package membership

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onehop-go/onehop/transport"
)

const (
	portTries      = 10 // a free TCP port may be taken for UDP
	resolveTimeout = 5 * time.Second
)

var hostName = regexp.MustCompile(`^\w[\w.-]{0,252}$`)

// Listen opens TCP and UDP on the same port, for [Config.Streams] and
// [Config.Packets]. Port 0 picks one that is free for both.
func Listen(network transport.Network, addr string) (net.Listener, net.PacketConn, error) {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, nil, fmt.Errorf("listen address %q: want host:port, such as 127.0.0.1:7101", addr)
	}
	for try := 1; ; try++ {
		streams, err := network.Listen(addr)
		if err != nil {
			return nil, nil, err
		}
		packets, err := network.ListenPacket(streams.Addr().String())
		if err == nil {
			return streams, packets, nil
		}
		_ = streams.Close()
		if port != "0" || try == portTries {
			return nil, nil, err
		}
	}
}

// Advertised returns the "host:port" that a node gives to peers and clients:
// advertise, with the listener's port if it has none, or the listener's address
// if it is empty. An address that nobody could dial, such as 0.0.0.0, is an error.
func Advertised(listen net.Addr, advertise string) (string, error) {
	addr := advertise
	if addr == "" {
		addr = listen.String()
	} else if _, _, err := net.SplitHostPort(addr); err != nil {
		_, port, _ := net.SplitHostPort(listen.String())
		addr = net.JoinHostPort(strings.Trim(addr, "[]"), port)
	}
	switch err := checkReachable(addr); {
	case err == nil:
		return addr, nil
	case advertise == "":
		return "", fmt.Errorf("listen address %q: %w; listen on one IP address, or advertise the one that others should use (--advertise)", addr, err)
	default:
		return "", fmt.Errorf("advertise address %q: %w; give the host:port at which others reach this node", advertise, err)
	}
}

// checkAddr checks the form of an address to dial.
func checkAddr(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "" {
		return errors.New("it is not of the form host:port")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || len(port) > len("65535") {
		return errors.New("the port is not a number from 1 to 65535")
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return errors.New("the host is neither an IP address nor a host name")
	}
	return nil
}

// checkReachable also requires that addr means the same host to everyone.
func checkReachable(addr string) error {
	if at, err := netip.ParseAddrPort(addr); err == nil && !namesOneHost(at.Addr()) {
		return fmt.Errorf("others cannot dial %q", at.Addr())
	}
	return checkAddr(addr)
}

func namesOneHost(ip netip.Addr) bool {
	return !ip.Unmap().IsUnspecified() && !ip.IsMulticast() && ip.Zone() == ""
}

// locate turns the advertised address into the IP address that memberlist needs.
func locate(network transport.Network, advertised string, listen net.Addr) (netip.AddrPort, error) {
	if at, err := netip.ParseAddrPort(advertised); err == nil {
		return at, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	found, err := network.Resolve(ctx, advertised)
	var choices []netip.AddrPort
	for _, addr := range append(found, listen.String()) {
		if at, err := netip.ParseAddrPort(addr); err == nil && namesOneHost(at.Addr()) {
			choices = append(choices, at)
		}
	}
	if len(choices) == 0 {
		return netip.AddrPort{}, errors.Join(
			fmt.Errorf("advertise address %q does not resolve here; fix the name, or advertise an IP address", advertised), err)
	}
	if own, err := netip.ParseAddrPort(listen.String()); err == nil && slices.Contains(found, own.String()) {
		return own, nil
	}
	// Many machines resolve their own name to loopback, which is of no use to others.
	i := slices.IndexFunc(choices, func(at netip.AddrPort) bool { return !at.Addr().IsLoopback() })
	return choices[max(i, 0)], nil
}
