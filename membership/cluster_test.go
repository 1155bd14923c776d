package membership_test

import (
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

func TestStrangerAtAMembersAddress(t *testing.T) {
	simulate(t, func(w *world) {
		ours, theirs := w.cluster(1, 1, 3), w.cluster(2, 11, 12)
		ours[0].Announce(5)
		theirs[0].Announce(90)
		ours[2].host.Kill()
		stranger := w.start(3, config{ID: 13, Cluster: 2, Join: seeds(11)})
		joiner := w.start(4, config{Join: seeds(1)}) // gossip about it goes to the old address
		time.Sleep(20 * time.Second)

		w.converge(0, ours[0], ours[1], joiner)
		w.converge(0, theirs[0], theirs[1], stranger)
		w.awaitEpoch(0, 5, 1, ours[1], joiner)
		for _, n := range []*node{ours[0], stranger} {
			if got := n.log.count("another cluster"); got != 1 {
				w.Errorf("node %v warned %d times", n.id, got)
			}
		}
	})
}

func TestUnpinnedNodeIsNoBridge(t *testing.T) {
	simulate(t, func(w *world) {
		a := append(w.cluster(1, 1, 2), w.start(3, config{Join: seeds(1)}))
		b := append(w.cluster(2, 11, 12), w.start(13, config{Join: seeds(11)}))
		a[0].Announce(5)
		b[0].Announce(90)
		time.Sleep(time.Second)
		between := w.start(20, config{Join: seeds(1, 11, 3, 13)})
		time.Sleep(30 * time.Second)

		w.awaitEpoch(0, 5, 1, a...)
		w.awaitEpoch(0, 90, 11, b...)
		chosen, other := a, b
		if _, ok := between.Lookup(1); !ok {
			chosen, other = b, a
		}
		w.converge(0, append(chosen, between)...)
		w.converge(0, other...)
		for _, n := range chosen {
			if _, ok := other[2].Lookup(n.id); ok {
				w.Errorf("node %v was heard of on the other side", n.id)
			}
			n.host.Kill()
		}
		w.converge(15*time.Second, append(other, between)...)
	})
}

func TestPinning(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.cluster(0, 1, 3)
		nodes[0].SetCluster(7)
		nodes[1].SetCluster(7)
		w.await(time.Second, "the pin spreads", func() bool {
			peers := nodes[2].Peers()
			return peers[0].Cluster == 7 && peers[1].Cluster == 7 && peers[2].Cluster == 0
		})
		nodes[2].SetCluster(8)
		w.converge(0, nodes[2])
		w.converge(3*time.Second, nodes[:2]...)
	})
}

func TestOtherProtocolsAreTurnedAway(t *testing.T) {
	simulate(t, func(w *world) {
		nodes := w.cluster(1, 1, 2)
		visitor := w.net.Host(ip(9))
		conn, err := visitor.Dial(w.Context(), addr(1))
		if err != nil {
			w.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: example\r\n\r\n")
		if reply, err := io.ReadAll(conn); err != nil || slices.Index(reply, 'O') == 0 {
			w.Errorf("reply %q, %v", reply, err)
		}
		socket, err := visitor.ListenPacket(addr(9))
		if err != nil {
			w.Fatal(err)
		}
		for _, size := range []int{0, 1, 30, 9000} {
			_, _ = socket.WriteTo(make([]byte, size), &net.UDPAddr{IP: net.ParseIP(ip(1)), Port: 7101})
		}
		if flips := nodes[1].watch(5 * time.Second); len(flips) > 0 || nodes[0].log.count("does not speak") != 1 {
			w.Errorf("verdicts changed %v, with %d warnings", flips, nodes[0].log.count("does not speak"))
		}
	})
}
