// Package jsonl moves documents between JSON and a cluster, where they are
// kept as msgpack.
//
// What [Import] stores, [Export] gives back equal: fields keep their order,
// and strings and numbers their exact value. Input for which that cannot hold
// is refused, never adjusted: a number that neither int64, uint64 nor float64
// keeps, text that is not valid Unicode, a field name given twice. Both stream,
// in memory that does not grow with the number of rows.
package jsonl
