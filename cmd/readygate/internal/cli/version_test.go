package cli

import (
	"runtime/debug"
	"testing"
)

func TestTheVersionNamesTheCommit(t *testing.T) {
	commit := []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "0123456789abcdef0123"}}
	for module, want := range map[string]string{
		"v1.2.0":                             "v1.2.0-0123456789ab",
		"v0.0.0-20260101000000-0123456789ab": "v0.0.0-20260101000000-0123456789ab",
		"(devel)":                            "devel",
	} {
		if got := versionOf(&debug.BuildInfo{Main: debug.Module{Version: module}, Settings: commit}); got != want {
			t.Errorf("%s: got %s, want %s", module, got, want)
		}
	}
}
