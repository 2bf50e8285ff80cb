// Package cli tests the readygate binary from the outside, with no systemd:
// its exit codes, its last words, its JSON, its history and its metrics.
package cli
