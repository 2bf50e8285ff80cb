//go:build system

package deploy

import (
	"debug/buildinfo"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"readygate/test/fixture"
)

func TestEveryFormatHoldsTheSameFiles(t *testing.T) {
	out := t.TempDir()
	run(t, "package/build", "--binary", fixture.Binary(t), "--version", "v1.2.0-rc1", "--out", out, "--maintainer", "Ann Lee <ann@example.org>")
	wantAccountOfItself(t, filepath.Join(out, "readygate_1.2.0~rc1_"+runtime.GOARCH+".deb"))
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
			"/usr/share/doc/readygate/THIRD-PARTY-LICENSES",
			"/usr/share/doc/readygate/runbook.md",
			"/usr/share/readygate/sbom.cdx.json",
			"/usr/lib/systemd/system/readygate-commands.service",
			"/usr/lib/systemd/system/readygate-commands.socket",
			"/usr/lib/systemd/system/readygate-wanted@.target",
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

// wantAccountOfItself wants a maintainer, a copyright file, and each module of the binary in the SBOM and the licences.
func wantAccountOfItself(t *testing.T, deb string) {
	t.Helper()
	if got := run(t, "dpkg-deb", "--field", deb, "Maintainer"); got != "Ann Lee <ann@example.org>\n" {
		t.Errorf("the maintainer is %q", got)
	}
	root := t.TempDir()
	run(t, "dpkg-deb", "--extract", deb, root)
	if copyright := read(t, root+"/usr/share/doc/readygate/copyright"); !strings.Contains(copyright, "License: Apache-2.0") {
		t.Error(copyright)
	}
	type component struct{ Name, Version string }
	var sbom struct{ Components []component }
	fixture.Must(t, json.Unmarshal([]byte(read(t, root+"/usr/share/readygate/sbom.cdx.json")), &sbom))
	licences := read(t, root+"/usr/share/doc/readygate/THIRD-PARTY-LICENSES")
	info, err := buildinfo.ReadFile(root + "/usr/bin/readygate")
	fixture.Must(t, err)
	if len(info.Deps) == 0 || len(sbom.Components) != len(info.Deps)+1 { // and Go's own library
		t.Errorf("the SBOM has %d components for %d modules", len(sbom.Components), len(info.Deps))
	}
	for _, module := range info.Deps {
		if !slices.Contains(sbom.Components, component{module.Path, module.Version}) || !strings.Contains(licences, "==== "+module.Path+": ") {
			t.Errorf("%s is missing from the SBOM or the licences", module.Path)
		}
	}
}

func TestBuildRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"--version latest": `"latest" is not a version`,
		"--version 1/2":    `"1/2" is not a version`,
		"--formats zip":    "unknown format zip",
		"--maintainer ann": `"ann" is not a maintainer`,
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
