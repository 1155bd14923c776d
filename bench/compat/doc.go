// Package compat tests the Redis proxy against real clients and a real Valkey.
// It is in this module so that they stay out of onehop's go.mod. Tests that
// need valkey-server, valkey-cli or valkey-benchmark look on PATH, and skip without them.
package compat
