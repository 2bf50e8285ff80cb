package validate_test

import (
	"slices"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/validate"
	"readygate/test/fixture"
	"readygate/test/tree"
)

func findDerived(t *testing.T, node tree.Files, text string, userData ...string) []validate.Finding {
	t.Helper()
	root := node.Write(t, t.TempDir())
	_, got, err := validate.Config(host.Derive(loadConfig(t, root, text), root, ""), userData, validate.Options{Root: root, Drift: true})
	fixture.Must(t, err)
	return got
}

func having(findings []validate.Finding, severity validate.Severity, text string) bool {
	return slices.ContainsFunc(findings, func(f validate.Finding) bool { return f.Severity == severity && strings.Contains(f.Message, text) })
}

func TestDerivedGatesAloneAreNeverAnError(t *testing.T) {
	const all = "control_plane: all\n"
	for name, node := range map[string]tree.Files{"units": tree.UnitNode(), "a bare node": {}} {
		if got := findDerived(t, node, all); having(got, validate.Error, "") || having(got, validate.Warning, "") {
			t.Errorf("%s: got %+v, want at most notes", name, got)
		}
	}
	ordered := tree.Merge(tree.UnitNode(), tree.Files{"etcd.service.d/a.conf": "[Unit]\nAfter=kube-apiserver.service"})
	if got := findDerived(t, ordered, all); having(got, validate.Error, "") || !having(got, validate.Warning, "kube-apiserver.service") {
		t.Errorf("etcd after the apiserver: got %+v, want a warning", got)
	}
	wrapped := tree.Merge(tree.UnitNode(), tree.Files{"etcd.service": tree.Service("ExecStart=/opt/run"), "/opt/run": "#!/bin/sh\nexec etcd $(cat /opt/flags)\n"})
	if got := findDerived(t, wrapped, all); !having(got, validate.Note, "etcd.service") {
		t.Errorf("a wrapper: got %+v, want a note of what cannot be told", got)
	}
}

func TestWhatIsWrittenBesideDerivedGatesCanBeAnError(t *testing.T) {
	if got := findDerived(t, tree.UnitNode(), "control_plane: all\ngates: {g: {needs: [apiserver], holds: [etcd]}}"); !having(got, validate.Error, `etcd.service waits for gate "g"`) {
		t.Errorf("a hold: got %+v, want its deadlock", got)
	}
	if got := findDerived(t, tree.Files{"kubelet.service": "[Service]"}, "control_plane: all\ngates: {g: {needs: [apiserver], holds: [kubelet]}}"); !having(got, validate.Warning, "would never start") {
		t.Errorf("kubelet before kubeadm has run: got %+v, want a warning", got)
	}
	userData := cloudConfig("readygate wait apiserver || exit", "kubeadm init") + writes("/etc/readygate/config.yaml", "control_plane: all")
	if _, got, err := onBareImage(t, userData); err != nil || len(got) != 1 || !having(got, validate.Error, "which a later step (kubeadm") {
		t.Errorf("a wait before kubeadm: got %+v, %v; want its deadlock", got, err)
	}
}
