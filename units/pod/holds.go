// Package pod holds static pods, with no change to their manifests.
//
// A plugin of containerd adds a hook to each container of a held pod, which
// runc runs on the host before the container starts. kubelet allows a start
// only two minutes, so the hook does not wait itself: a waiter does, in a
// process that outlives the attempts. None of the three needs the daemon.
package pod

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/textfile"
	"readygate/units/cri"
)

const (
	// PluginName is the name under which containerd runs readygate.
	PluginName = "10-readygate"
	// Command is readygate's first argument as a hook or a waiter.
	Command = "pod"
	// HoldsFile is to pods what drop-ins are to units. The plugin gets no
	// arguments, so its place is fixed.
	HoldsFile = "/etc/nri/conf.d/" + PluginName + ".conf"
)

// Holds is what "units sync" leaves in HoldsFile. A plugin may outlive an
// upgrade, so a field never changes its meaning.
type Holds struct {
	Pods         []gate.Unit `json:"pods"`
	Command      []string    `json:"command"`   // readygate, and the flags that say where its files are
	Dir          string      `json:"dir"`       // for sockets and locks
	Manifests    string      `json:"manifests"` // kubelet's staticPodPath
	Link         string      `json:"link"`
	Runtime      cri.Runtime `json:"cri_socket"`
	PluginSocket string      `json:"nri_socket"`
}

// ReadHolds returns the holds of the node under root. Without the file there are none.
func ReadHolds(root string) (Holds, error) {
	var h Holds
	text, err := textfile.Read(root, HoldsFile)
	if textfile.Absent(err) {
		return h, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &h)
	}
	if err == nil && len(h.Command) == 0 {
		err = fmt.Errorf("it names no command")
	}
	if err != nil {
		return Holds{}, fmt.Errorf("cannot use %s, which readygate units sync writes: %w", filepath.Join(root, HoldsFile), err)
	}
	return h, nil
}

// argv returns the command line of one of the roles of "readygate pod".
func (h Holds) argv(role ...string) []string {
	return slices.Concat(h.Command[:1], []string{Command}, role, h.Command[1:])
}

// path returns a file in Dir, and makes Dir, which only root may enter.
func (h Holds) path(name string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(h.Dir), 0o755); err != nil {
		return "", err
	}
	return filepath.Join(h.Dir, name), os.MkdirAll(h.Dir, 0o700)
}

// nameOf returns NAME of pod/NAME.
func nameOf(pod gate.Unit) string {
	name, _ := pod.Pod()
	return name
}

// which returns the one of pods that a static pod's sandbox belongs to.
//
// kubelet adds the node's name to the manifest's, and tells no one the node's
// name. So "etcd-backup-a" is etcd only if no manifest is called etcd-backup.
func (h Holds) which(sandbox string, pods []gate.Unit) (gate.Unit, bool) {
	host, _ := os.Hostname()
	var best gate.Unit
	for _, pod := range pods {
		node, ok := strings.CutPrefix(sandbox, nameOf(pod)+"-")
		if ok && strings.EqualFold(node, host) {
			return pod, true
		}
		if ok && len(pod) > len(best) {
			best = pod
		}
	}
	return best, best != "" && !slices.ContainsFunc(manifestNames(h.Manifests), func(name string) bool {
		return len(name) > len(nameOf(best)) && strings.HasPrefix(sandbox, name+"-")
	})
}

func (h Holds) owns(pod gate.Unit, sandbox string) bool {
	owner, ok := h.which(sandbox, append(slices.Clip(h.Pods), pod))
	return ok && owner == pod
}

func manifestNames(dir string) (names []string) {
	entries, _ := textfile.ReadDir("", dir) // in doubt, the pod is held
	for _, entry := range entries {
		var manifest struct{ Metadata struct{ Name string } }
		text, _ := textfile.Read("", filepath.Join(dir, entry.Name()))
		if !strings.HasPrefix(entry.Name(), ".") && yaml.Unmarshal(text, &manifest) == nil {
			names = append(names, manifest.Metadata.Name)
		}
	}
	return names
}
