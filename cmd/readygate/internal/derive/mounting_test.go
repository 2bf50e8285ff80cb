package derive_test

import (
	"slices"
	"testing"

	"readygate/cmd/readygate/internal/node"
	"readygate/test/tree"
)

func TestManifestsMounting(t *testing.T) {
	mounts := func(name, command, path string) tree.Files {
		return tree.Pod(name, "containers: [{command: ["+command+"]}]\n  volumes: [{name: v, hostPath: {path: "+path+"}}]")
	}
	root := tree.Merge(tree.Files{"/bin": "-> usr/bin", "/usr/bin/readygate": ""},
		mounts("a", "/rg, exec, g, --, etcd", "/usr/bin/readygate"), mounts("b", "etcd", "/bin/readygate"), mounts("c", "/host/readygate, wait, g", "/usr/bin/"),
		mounts("exporter", "exporter", "/"), mounts("own-copy", "readygate, wait, g", "/run/readygate"),
	).Write(t, t.TempDir())
	const dir = "/etc/kubernetes/manifests/"
	got, err := node.ManifestsMounting(root, "/usr/bin/readygate")
	if want := []string{dir + "a.yaml", dir + "b.yaml", dir + "c.yaml"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
