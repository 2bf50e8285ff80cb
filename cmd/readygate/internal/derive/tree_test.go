package derive_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/test/fixture"
)

// A tree maps paths to contents. A path that is not absolute is under
// /etc/systemd/system, and "-> TARGET" is a symlink.
type tree map[string]string

func merge(trees ...tree) tree {
	all := tree{}
	for _, t := range trees {
		maps.Copy(all, t)
	}
	return all
}

func enabled(unit, text string) tree {
	return tree{unit: text, "multi-user.target.wants/" + unit: "-> /etc/systemd/system/" + unit}
}

func service(lines ...string) string { return "[Service]\n" + strings.Join(lines, "\n") + "\n" }

func (files tree) write(t testing.TB, root string) string {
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

func load(t testing.TB, root, text string) []gate.Gate {
	t.Helper()
	return loadConfig(t, root, text).Gates
}

func loadConfig(t testing.TB, root, text string) *config.Config {
	t.Helper()
	loaded, err := host.Loader(root).Parse("config.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return loaded
}

func findTraps(t testing.TB, root, text string, userData ...string) []validate.Finding {
	t.Helper()
	_, findings, err := validate.Config(loadConfig(t, root, text), userData, validate.Options{Root: root})
	fixture.Must(t, err)
	return findings
}

// pod gives a container that begins with its command the name and the image that kubelet insists on.
func pod(name, spec string) tree {
	spec = strings.NewReplacer("[{command:", "[{name: c, image: i, command:", "[{image:", "[{name: c, image:").Replace(spec)
	return tree{"/etc/kubernetes/manifests/" + name + ".yaml": "kind: Pod\nmetadata: {name: " + name + "}\nspec:\n  hostNetwork: true\n  " + spec}
}

const cluster = "--initial-cluster=a=https://master-0:2380,b=https://master-1:2380,c=https://192.0.2.12:2380"

func named() tree {
	return tree{"/etc/hostname": "master-0\n", "/etc/hosts": "192.0.2.10 master-0\n192.0.2.11 master-1\n192.0.2.12 master-2 # last\n198.51.100.1 other other-cluster elsewhere external\n"}
}

// unitNode is one of three masters whose control plane systemd runs.
func unitNode() tree {
	return merge(named(),
		enabled("etcd.service", service("Type=notify", "ExecStart=/usr/bin/etcd --listen-client-urls=http://0.0.0.0:2379 "+cluster)),
		enabled("kube-apiserver.service", service("ExecStart=/usr/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --authorization-mode=RBAC")),
		enabled("kube-scheduler.service", service("ExecStart=/usr/bin/kube-scheduler --kubeconfig=/etc/scheduler.conf")),
	)
}

// podNode is one of three masters whose control plane kubelet runs.
func podNode() tree {
	return merge(named(),
		enabled("kubelet.service", service("ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf")),
		pod("etcd", `containers: [{command: [etcd, "--listen-client-urls=http://0.0.0.0:2379", "`+cluster+`"]}]`),
		pod("kube-apiserver", `containers: [{command: [kube-apiserver, "--etcd-servers=http://127.0.0.1:2379"]}]`),
	)
}

const threeGates = `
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
