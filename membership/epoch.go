package membership

// epochRepeats is how often a node passes a new epoch on: two rounds of gossip.
// Whoever misses it learns it from the answer to its next probe.
const epochRepeats = 6

func (v *view) announce(epoch uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if epoch > v.epoch {
		v.spread(epoch)
		v.epoch = epoch
	}
}

// hear takes a peer's report. An equal epoch replaces the holder, so that
// callers do not all turn to one node, or stay with one that they cannot reach.
func (v *view) hear(r report) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if r.epoch >= v.heard.epoch && v.canServe(r.holder) {
		v.spread(r.epoch)
		v.heard = r
	}
}

func (v *view) spread(epoch uint64) {
	if epoch > max(v.epoch, v.heard.epoch) {
		v.repeats = epochRepeats
		v.notify()
	}
}

func (v *view) canServe(b bootID) bool {
	r := v.find(b)
	return r != nil && r.Alive && b.id != v.self.ID && !v.foreign(r.Cluster)
}

// dropStaleEpoch forgets an epoch whose holder is gone: it would hide lower ones
// that can still be had. It reports whether the newest epoch fell.
func (v *view) dropStaleEpoch() bool {
	if v.canServe(v.heard.holder) {
		return false
	}
	fell := v.heard.epoch > v.epoch
	v.heard = report{}
	return fell
}

func (v *view) report() report {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.heard
	if v.epoch > 0 && v.epoch >= r.epoch {
		r = report{epoch: v.epoch, holder: v.boot}
	}
	r.digest = v.digest
	return r
}

// takeRepeat reports whether the next packet should carry a report.
func (v *view) takeRepeat() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.repeats == 0 {
		return false
	}
	v.repeats--
	return true
}
