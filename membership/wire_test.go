package membership

import (
	"bytes"
	"testing"

	"github.com/hashicorp/memberlist"
)

// FuzzWire checks that whatever a parser accepts is written back the same.
func FuzzWire(f *testing.F) {
	boot := bootID{0xabc, 1 << 60}
	f.Add([]byte(boot.String()))
	f.Add(hello{boot, 7, true}.append(nil))
	f.Add(report{9, boot, 5}.append(nil))
	f.Add(appendMeta(nil, Peer{Name: "a", Addr: "[::1]:7101", Cluster: 7}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if boot, err := parseBootID(string(b)); err == nil && boot.String() != string(b) {
			t.Errorf("boot id %v", boot)
		}
		if h, err := parseHello(b); err == nil && !bytes.Equal(h.append(nil), b[:helloSize]) {
			t.Errorf("hello %+v", h)
		}
		if r, err := parseReport(b); err == nil && !bytes.Equal(r.append(nil), b[:reportSize]) {
			t.Errorf("report %+v", r)
		}
		if p, err := parseMeta(1, b); err == nil && (!bytes.Equal(appendMeta(nil, p), b) || len(b) > memberlist.MetaMaxSize) {
			t.Errorf("metadata %+v", p)
		}
	})
}
