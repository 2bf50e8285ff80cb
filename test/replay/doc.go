// Package replay runs readygate's .deb on nodes with a real systemd. It replays
// four publicly reported boot failures, each first without readygate, and tests
// the package, the units and the examples that it ships.
//
// Its tests need the tag "node". If READYGATE_TEST_ARTIFACTS names a directory,
// the replays save their nodes' history there, as JSON and as a picture.
package replay
