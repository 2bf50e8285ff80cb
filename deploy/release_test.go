//go:build system && slow

package deploy

import (
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// The clones differ in their path, their umask and the time of their files.
func TestTheSameCommitBuildsTheSameBytes(t *testing.T) {
	var sums []string
	for _, umask := range []string{"022", "077"} {
		clone := filepath.Join(t.TempDir(), "clone"+umask)
		run(t, "sh", "-ec", `umask "$0"; git clone --quiet "$1" "$2"; "$2/deploy/package/build" --maintainer "Ann Lee <ann@example.org>"`,
			umask, fixture.Root(t), clone)
		sums = append(sums, read(t, clone+"/dist/SHA256SUMS"))
	}
	if sums[0] != sums[1] || strings.Count(sums[0], "\n") != 8 {
		t.Errorf("want the same 8 packages twice, got:\n%s\nand:\n%s", sums[0], sums[1])
	}
}

func TestThePackagesPassTheirLinters(t *testing.T) {
	out := t.TempDir()
	made := run(t, "package/build", "--binary", fixture.Binary(t), "--version", "1.0.0", "--formats", "deb,rpm", "--out", out,
		"--maintainer", "Ann Lee <ann@example.org>")
	for path := range strings.FieldsSeq(made) {
		if filepath.Ext(path) == ".deb" {
			run(t, fixture.Tool(t, "lintian"), "--allow-root", "--fail-on", "error,warning", path)
		} else {
			run(t, fixture.Tool(t, "rpmlint"), "--strict", "--config", "package/rpm/rpmlint.toml", path)
		}
	}
}
