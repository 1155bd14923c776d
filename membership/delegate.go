package membership

import (
	"time"

	"github.com/hashicorp/memberlist"
)

// delegate turns memberlist's callbacks into changes of the view. Some run
// under memberlist's lock, so none blocks or calls back.
type delegate struct {
	view    *view
	log     *journal
	compare func(addr string) // asks for an exchange of whole views
	lost    func()
}

func (d *delegate) NodeMeta(int) []byte {
	self, _ := d.view.lookup(d.view.boot.id)
	return appendMeta(nil, self)
}

// NotifyAlive vets nodes that are known by hearsay, which no hello covers.
func (d *delegate) NotifyAlive(n *memberlist.Node) error {
	b, p, err := parseNode(n)
	if err == nil && b != d.view.boot {
		err = d.view.admit(p.Cluster, p.Cluster != 0)
	}
	if err != nil {
		d.log.refused(n.Address(), err)
	}
	return err
}

func (d *delegate) NotifyJoin(n *memberlist.Node)   { d.observe(n, true) }
func (d *delegate) NotifyUpdate(n *memberlist.Node) { d.observe(n, true) }

func (d *delegate) NotifyLeave(n *memberlist.Node) {
	d.observe(n, false)
	d.lost()
}

func (d *delegate) observe(n *memberlist.Node, up bool) {
	if b, p, err := parseNode(n); err == nil {
		d.view.observe(b, p, n.Address(), up)
	}
}

func parseNode(n *memberlist.Node) (bootID, Peer, error) {
	b, err := parseBootID(n.Name)
	if err != nil {
		return bootID{}, Peer{}, err
	}
	p, err := parseMeta(b.id, n.Meta)
	return b, p, err
}

func (d *delegate) AckPayload() []byte                { return d.view.report().append(nil) }
func (d *delegate) LocalState(bool) []byte            { return d.AckPayload() }
func (d *delegate) MergeRemoteState(b []byte, _ bool) { d.NotifyMsg(b) }

func (d *delegate) GetBroadcasts(overhead, limit int) [][]byte {
	if overhead+reportSize > limit || !d.view.takeRepeat() {
		return nil
	}
	return [][]byte{d.AckPayload()}
}

func (d *delegate) NotifyMsg(b []byte) {
	if r, err := parseReport(b); err == nil {
		d.view.hear(r)
	}
}

// NotifyPingComplete repairs what gossip missed, within a probe or two.
func (d *delegate) NotifyPingComplete(n *memberlist.Node, _ time.Duration, payload []byte) {
	r, err := parseReport(payload)
	if err != nil {
		return
	}
	d.view.hear(r)
	if r.digest != d.view.report().digest {
		d.compare(n.Address())
	}
}
