// Package ring decides which node holds which key. It does no I/O, and its
// values never change, so any number of goroutines may share them.
//
// A [Ring] maps keys to nodes and needs no cluster. A [Topology] is what a
// cluster agrees on: its members, its tables, and for each [Range] of keys the
// members that hold a copy. A [Draft] builds the next topology, and a [Delta]
// carries the difference to other processes. Rings and topologies share one
// planner and one lookup.
package ring
