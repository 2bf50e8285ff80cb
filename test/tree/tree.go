// Package tree lays out a node's units and manifests as files, for what reads a node under a root.
package tree

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// Files maps paths to contents. A path that is not absolute is under
// /etc/systemd/system, and "-> TARGET" is a symlink.
type Files map[string]string

// Merge lets the later of two files with one path win.
func Merge(trees ...Files) Files {
	all := Files{}
	for _, t := range trees {
		maps.Copy(all, t)
	}
	return all
}

// Enabled is a unit that starts at boot.
func Enabled(unit, text string) Files {
	return Files{unit: text, "multi-user.target.wants/" + unit: "-> /etc/systemd/system/" + unit}
}

// Service returns a unit file with only a [Service] section.
func Service(lines ...string) string { return "[Service]\n" + strings.Join(lines, "\n") + "\n" }

// Write makes the files under root, and returns that.
func (files Files) Write(t testing.TB, root string) string {
	t.Helper()
	for path, content := range files {
		if !filepath.IsAbs(path) {
			path = "/etc/systemd/system/" + path
		}
		path = filepath.Join(root, path)
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			fixture.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			fixture.Must(t, os.Symlink(target, path))
		} else {
			fixture.WriteFile(t, path, content, 0o644)
		}
	}
	return root
}

// Pod is a manifest. It gives a container that begins with its command the name and the image that kubelet insists on.
func Pod(name, spec string) Files {
	spec = strings.NewReplacer("[{command:", "[{name: c, image: i, command:", "[{image:", "[{name: c, image:").Replace(spec)
	return Files{"/etc/kubernetes/manifests/" + name + ".yaml": "kind: Pod\nmetadata: {name: " + name + "}\nspec:\n  hostNetwork: true\n  " + spec}
}

// Cluster is etcd's flag for three masters.
const Cluster = "--initial-cluster=a=https://master-0:2380,b=https://master-1:2380,c=https://192.0.2.12:2380"

// Named gives the node its name, and those of the other masters.
func Named() Files {
	return Files{"/etc/hostname": "master-0\n", "/etc/hosts": "192.0.2.10 master-0\n192.0.2.11 master-1\n192.0.2.12 master-2 # last\n198.51.100.1 other other-cluster elsewhere external\n"}
}

// UnitNode is one of three masters whose control plane systemd runs.
func UnitNode() Files {
	return Merge(Named(),
		Enabled("etcd.service", Service("Type=notify", "ExecStart=/usr/bin/etcd --listen-client-urls=http://0.0.0.0:2379 "+Cluster)),
		Enabled("kube-apiserver.service", Service("ExecStart=/usr/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --authorization-mode=RBAC")),
		Enabled("kube-scheduler.service", Service("ExecStart=/usr/bin/kube-scheduler --kubeconfig=/etc/scheduler.conf")),
	)
}

// PodNode is one of three masters whose control plane kubelet runs.
func PodNode() Files {
	return Merge(Named(),
		Enabled("kubelet.service", Service("ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf")),
		Pod("etcd", `containers: [{command: [etcd, "--listen-client-urls=http://0.0.0.0:2379", "`+Cluster+`"]}]`),
		Pod("kube-apiserver", `containers: [{command: [kube-apiserver, "--etcd-servers=http://127.0.0.1:2379"]}]`),
	)
}

// ThreeGates is a hand-written config for UnitNode.
const ThreeGates = `
gates:
  etcd-certs:
    timeout: 10m
    checks:
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
      - file: {path: /pki/etcd*.key, at_least: 2, owner: etcd, mode: "0600", repair: true}
    holds: [etcd.service]
  etcd:
    stable_for: 3s
    checks:
      - etcd:
          endpoints: ["https://master-0:2379", "https://master-1:2379", "https://master-2:2379"]
          ca: /pki/ca.crt
          cert: /pki/client.crt
          key: /pki/client.key
    holds: [kube-apiserver.service]
    one_at_a_time: {until: apiserver, max_turn: 2m}
  apiserver:
    needs: [etcd]
    checks:
      - apiserver: {url: "https://127.0.0.1:6443", kubeconfig: /etc/kubernetes/scheduler.conf}
      - cert: {path: /pki/apiserver.crt, min_validity: 30d}
        id: expiry
        advisory: true
    holds: [kube-scheduler.service]
`
