//go:build system

package probes

import (
	"testing"

	"readygate/test/probetest"
)

func TestHostname(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	playLocal(t, "/", []localStep{
		{"hostname master-0.test", "hostname: master-*", ""},
		{"", "hostname: master-0", `the hostname is "master-0.test", want master-0 (the whole name must match, with its domain)`},
		{"hostname localhost", "hostname: master-*", `the hostname is "localhost", want a match of the glob master-*`},
		{"", "hostname: master-[0-9]+", `the hostname is "localhost", want a match of the regular expression master-[0-9]+`},
	})
	passesOnEvent(t, "/", "hostname: master-[0-9]+", "hostname master-1")
}
