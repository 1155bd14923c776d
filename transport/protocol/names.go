package protocol

import "strconv"

var opNames = [...]string{
	OpGet: "get", OpPut: "put", OpDelete: "delete", OpIncr: "incr", OpExpire: "expire", OpCall: "call", OpBatch: "atomic",
}

var statusNames = [...]string{
	OK: "ok", NotFound: "not_found", Conflict: "conflict", Invalid: "invalid", Failed: "handler_failed", NoHandler: "no_handler",
	Full: "full", NoTable: "no_table", Moved: "moved", Busy: "busy", InDoubt: "in_doubt", Stale: "stale",
}

// How many operations and statuses there are.
const (
	Ops      = Op(len(opNames))
	Statuses = Status(len(statusNames))
)

// String returns the operation's name in metrics and traces.
func (op Op) String() string {
	if op >= Ops {
		return strconv.Itoa(int(op))
	}
	return opNames[op]
}

// The names of the two kinds of [ScanRequest] in metrics and traces.
const (
	ScanName  = "scan"
	QueryName = "query"
)

// Op returns [QueryName] for a request with a stage, and otherwise [ScanName].
func (r *ScanRequest) Op() string {
	if r.Stage != nil {
		return QueryName
	}
	return ScanName
}

// String returns the status's name in metrics.
func (s Status) String() string {
	if s >= Statuses {
		return strconv.Itoa(int(s))
	}
	return statusNames[s]
}
