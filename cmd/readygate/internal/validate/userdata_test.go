package validate_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/gate/config"
	"readygate/test/fixture"
	"readygate/test/tree"
)

const noGates = "unused: {checks: [{file: /unused}]}"

// writes returns the write_files of a #cloud-config, from paths and their texts.
func writes(pairs ...string) string {
	text := "write_files:\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += "- path: " + pair[0] + "\n  content: |\n    " + strings.ReplaceAll(pair[1], "\n", "\n    ") + "\n"
	}
	return text
}

// onBareImage validates user-data where there is no config, no unit and no hostname.
func onBareImage(t *testing.T, userData string) (*config.Config, []validate.Finding, error) {
	file := fixture.WriteFile(t, filepath.Join(t.TempDir(), "user-data"), userData, 0o644)
	return validate.Config(&config.Config{}, []string{file}, validate.Options{Root: t.TempDir()})
}

func TestTheConfigInWriteFiles(t *testing.T) {
	const main = "/etc/readygate/config.yaml"
	healthy := "#cloud-config\n" + writes(main, "env_files: [/etc/node.env]\ngates:\n  g:\n    checks: [{etcd: '${HOSTNAME}:${PORT}'}]\n    holds: [kube-apiserver]\n    provided_by: etcd",
		"/etc/node.env", "PORT=2379", "/etc/readygate/conf.d/b.yaml", "gates: {h: {needs: [g]}}", "/etc/readygate/conf.d/b.yaml~", "junk")
	if cfg, got, err := onBareImage(t, healthy); err != nil || len(got) > 0 || len(cfg.Gates) != 2 {
		t.Fatalf("got %+v, %v; want two gates and no finding", got, err)
	}
	if _, _, err := onBareImage(t, strings.Replace(healthy, "holds", "hodls", 1)); err == nil || !strings.Contains(err.Error(), "user-data:9: ") || !strings.Contains(err.Error(), `"holds"?`) {
		t.Errorf("a typo: got %v, want its line in the user-data", err)
	}
	for name, c := range map[string]struct {
		from, to string
		severity validate.Severity
		line     int
		want     string
	}{
		"a deadlock":      {"[kube-apiserver]", "[etcd]", validate.Error, 7, "deadlock: etcd.service"},
		"k3s":             {"{etcd: '${HOSTNAME}:${PORT}'}]\n        holds: [kube-apiserver]", "{tcp: 6443}]\n        holds: [k3s]", validate.Error, 7, "served by k3s.service"},
		"no provider":     {"provided_by: etcd", "", validate.Warning, 8, "not known what serves"},
		"an unknown gate": {"write_files", "runcmd: [readygate wait x]\nwrite_files", validate.Warning, 2, "does not define"},
		"a late env file": {"path: /etc/node.env", "path: /etc/other", validate.Note, 5, "only on the node"},
	} {
		_, got, err := onBareImage(t, strings.Replace(healthy, c.from, c.to, 1))
		if err != nil || len(got) != 1 || got[0].Severity != c.severity || got[0].At.Line != c.line || !strings.Contains(got[0].Message, c.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c)
		}
	}
	template := "## template: jinja\n#cloud-config\n" + writes(main, "gates: {g: {timeout: {{ v1.t }}, checks: [{file: /x}]}}") + "runcmd: [readygate wait g]"
	if _, got, err := onBareImage(t, template); err != nil || len(got) != 1 || got[0].Severity != validate.Note {
		t.Errorf("a template: got %+v, %v; want a note", got, err)
	}
}

func TestUserDataWithoutAConfig(t *testing.T) {
	if _, got, err := onBareImage(t, cloudConfig("readygate wait etcd")); err != nil || len(got) > 0 {
		t.Errorf("got %+v, %v; want nothing, since the node's gates are not known", got, err)
	}
}

func TestAWaitBeforeKubeadm(t *testing.T) {
	early := func(name, gates, wait, kubeadm, want string) trap {
		wait += " || exit"
		return trap{name: name, node: tree.Merge(tree.PodNode(), app()), gates: gates, userData: cloudConfig(wait, kubeadm), from: wait + "\n- " + kubeadm, to: kubeadm + "\n- " + wait, want: want}
	}
	const local, provides = "readygate wait --apiserver https://127.0.0.1:6443", "which a later step (kubeadm, at "
	testTraps(t, validate.Error, []trap{
		early("a one-off", noGates, local, "kubeadm init --config /k", provides),
		early("a gate", "g: {needs: [h]}, h: {checks: ["+localAPIServer+"]}", "readygate wait g", "kubeadm init", provides),
		early("a kubeconfig", "g: {checks: ["+adminAPIServer+"]}", "readygate wait g", "kubeadm join --config /k", "admin.conf"),
		early("a joining master", noGates, local, "kubeadm join lb:6443 --control-plane", provides),
		early("a held unit", holding("app", localAPIServer), "systemctl start app", "kubeadm init", "blocks until app.service"),
		{
			name: "a script that sorts first", gates: noGates, from: "filename=a.sh", to: "filename=z.sh", want: "cloud-init's script",
			userData: "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/plain\n\n" + cloudConfig("kubeadm init") +
				"--B\nContent-Type: text/plain\nContent-Disposition: attachment; filename=a.sh\n\n#!/bin/sh\n" + local + "\n--B--\n",
		},
	})
}

func TestWhatCloudInitWouldLose(t *testing.T) {
	const g = "g: {checks: [{file: /x}]}"
	testTraps(t, validate.Warning, []trap{
		{name: "a function that reads $?", gates: g, userData: cloudConfig("readygate wait g", "'f() { foo; [ $? -eq 0 ]; }'", "echo done"), from: "wait g", to: "wait g || exit", want: "is lost"},
		{name: "a boothook", gates: g, userData: "#cloud-boothook\n#!/bin/sh\nreadygate wait g\n", from: "#cloud-boothook\n", to: "", want: "only logs it"},
		{name: "a byte order mark", gates: g, userData: "\ufeff" + cloudConfig("readygate wait g"), from: "\ufeff", to: "", want: "cloud-init ignores this user-data"},
	})
}

func TestBadInput(t *testing.T) {
	dir := t.TempDir()
	file := func(name, text string) string { return fixture.WriteFile(t, filepath.Join(dir, name), text, 0o644) }
	for want, c := range map[string]struct{ root, userData string }{
		"cannot read the root":       {dir + "/none", file("empty", "")},
		"is not a directory":         {file("plain", ""), file("empty", "")},
		"no such file":               {dir, dir + "/none"},
		"larger than 4 MiB":          {dir, file("big", strings.Repeat("#", 5<<20))},
		"neither a #! script nor":    {dir, file("text", "readygate wait g")},
		`cannot be decoded as "b64"`: {dir, file("b64", "#cloud-config\nwrite_files: [{path: /etc/readygate/config.yaml, encoding: b64, content: '!'}]")},
	} {
		if _, _, err := validate.Config(&config.Config{}, []string{c.userData}, validate.Options{Root: c.root}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
