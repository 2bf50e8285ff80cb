package node

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"readygate/gate"
	"readygate/gate/config"
)

// KubeadmEtcdDir returns where kubeadm will keep etcd's data, or "" if the node
// gets no member. text is the content of the file name, which is kubeadm's config.
// A join's has no ClusterConfiguration, so kubeadm's default is taken.
func KubeadmEtcdDir(name string, text []byte) (string, error) {
	roots, err := config.Documents(name, text)
	if err != nil {
		return "", err
	}
	fail := func(line int, message string) error {
		return &config.Errors{List: []config.Error{{Position: gate.Position{File: gate.Printable(name), Line: line}, Message: gate.OneLine(message)}}}
	}
	dir, found, member := "/var/lib/etcd", false, true
	for _, root := range roots {
		var document struct {
			Kind         string
			ControlPlane *struct{} `yaml:"controlPlane"`
			Etcd         struct {
				External *struct{}
				Local    struct {
					DataDir string `yaml:"dataDir"`
				}
			}
		}
		if err := decodeNode(root, &document); err != nil {
			return "", fail(root.Line, "this is not kubeadm's config: "+err.Error())
		}
		found = found || slices.Contains([]string{"InitConfiguration", "JoinConfiguration", "ClusterConfiguration"}, document.Kind)
		member = member && document.Etcd.External == nil && (document.Kind != "JoinConfiguration" || document.ControlPlane != nil)
		if dir = cmp.Or(document.Etcd.Local.DataDir, dir); !path.IsAbs(dir) {
			return "", fail(root.Line, fmt.Sprintf("etcd.local.dataDir is %q, want an absolute path", dir))
		}
	}
	switch {
	case !found:
		return "", fail(1, "this is not kubeadm's config: it has no InitConfiguration, JoinConfiguration or ClusterConfiguration; "+
			"if it is user-data, give the file that it writes for kubeadm")
	case !member:
		return "", nil
	}
	return dir, nil
}
