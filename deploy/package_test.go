//go:build system

package deploy

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
)

func TestEveryFormatHoldsTheSameFiles(t *testing.T) {
	out := t.TempDir()
	run(t, "package/build", "--binary", fixture.Binary(t), "--version", "v1.2.0-rc1", "--out", out)
	for format, list := range map[string]string{
		"deb":    `dpkg-deb --fsys-tarfile "$0" | tar -t`,
		"rpm":    `rpm --query --list --package "$0"`,
		"tar.gz": `tar -tf "$0"`,
	} {
		made, _ := filepath.Glob(filepath.Join(out, "readygate?1.2.0~rc1*."+format))
		if len(made) != 1 {
			t.Fatalf("want one .%s of version 1.2.0~rc1, got:\n%s", format, run(t, "ls", out))
		}
		var paths []string
		for path := range strings.FieldsSeq(run(t, "sh", "-c", list, made[0])) {
			paths = append(paths, filepath.Join("/", path))
		}
		zsh := "/usr/share/zsh/site-functions/_readygate"
		if format == "deb" {
			zsh = "/usr/share/zsh/vendor-completions/_readygate"
		}
		for _, want := range []string{
			"/etc/readygate/conf.d",
			"/usr/bin/readygate",
			"/usr/lib/systemd/system/readygate.service",
			"/usr/lib/systemd/system/readygate.socket",
			"/usr/share/bash-completion/completions/readygate",
			"/usr/share/doc/readygate/LICENSE",
			"/usr/share/doc/readygate/runbook.md",
			"/usr/share/man/man1/readygate.1.gz",
			"/usr/share/readygate/alerts.yaml",
			"/usr/share/readygate/config.schema.json",
			"/usr/share/readygate/dashboard.json",
			"/usr/share/readygate/examples/config.yaml",
			"/usr/share/readygate/examples/user-data.yaml",
			zsh,
		} {
			if !slices.Contains(paths, want) {
				t.Errorf("the .%s lacks %s", format, want)
			}
		}
		if has := slices.Contains(paths, "/usr/lib/systemd/system-preset/80-readygate.preset"); has == (format == "deb") {
			t.Errorf("the .%s has the preset: %t", format, has)
		}
		if slices.Contains(paths, "/etc/readygate/config.yaml") {
			t.Errorf("the .%s holds an active config", format)
		}
	}
}

func TestBuildRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--version latest": `"latest" is not a version`,
		"--version 1/2":    `"1/2" is not a version`,
		"--formats zip":    "unknown format zip",
		"--arch arm64":     "unknown argument --arch",
		"--out":            "needs a value after --out",
	} {
		cmd := exec.Command("package/build", strings.Fields(args)...)
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.Success() || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v, %q; want a failure that says %q", args, cmd.ProcessState, out, want)
		}
	}
}
