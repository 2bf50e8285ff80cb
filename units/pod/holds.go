// Package pod holds static pods, with no change to their manifests.
//
//  1. Two plugins of containerd or CRI-O, either of which is enough, add a hook to each container of a held pod.
//  2. runc runs the hook before the container starts. Meanwhile containerd cannot tell
//     the statistics of any container, so the hook soon refuses the start.
//  3. A waiter, in a process that outlives the hooks, makes one wait for all of kubelet's attempts.
//  4. Once that has passed, the waiter wakes kubelet, and the next hook lets its container start.
//
// None of this needs the daemon, which only replaces a plugin that is lost.
// What is said of containerd and runc goes for CRI-O and crun, unless they are named.
package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/cri"
)

const (
	// PluginName is the name under which containerd runs readygate.
	PluginName = "10-readygate"
	// SparePluginName is that of the second plugin.
	SparePluginName = "11-readygate"
	// Command is readygate's first argument as a hook or a waiter.
	Command = "pod"
	// HoldsFile is to pods what drop-ins are to units. A plugin gets no
	// arguments, so its place is fixed.
	HoldsFile = "/etc/nri/conf.d/" + PluginName + ".conf"
)

// IsPlugin reports whether a program that is run by this path is a plugin.
func IsPlugin(path string) bool {
	name := filepath.Base(path)
	return name == PluginName || name == SparePluginName
}

// A Kind says which container runtime holds the pods.
type Kind string

// The kinds. A HoldsFile that names none is containerd's.
const (
	Containerd Kind = ""
	CRIO       Kind = "crio"
)

// String returns the name of the runtime's program and service.
func (k Kind) String() string { return cmp.Or(string(k), "containerd") }

// Holds is what "units sync" leaves in HoldsFile. A plugin may outlive an
// upgrade, so a field never changes its meaning.
type Holds struct {
	Pods         []gate.Unit `json:"pods"`
	Command      []string    `json:"command"`   // readygate, and the flags that say where its files are
	Dir          string      `json:"dir"`       // for sockets and marks
	Manifests    string      `json:"manifests"` // kubelet's staticPodPath
	Link         string      `json:"link"`      // the first of Links
	Runtime      cri.Runtime `json:"cri_socket"`
	PluginSocket string      `json:"nri_socket"`
	Kind         Kind        `json:"runtime,omitempty"`
}

// Dir returns the Holds.Dir that goes with a runtime directory.
func Dir(runtimeDir string) string { return filepath.Join(runtimeDir, "pods") }

// ReadHolds returns the holds of the node under root. Without the file there are none.
func ReadHolds(root string) (Holds, error) {
	var h Holds
	text, err := sys.ReadFile(root, HoldsFile)
	if sys.Absent(err) {
		return h, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &h)
	}
	if err == nil && len(h.Command) == 0 {
		err = errors.New("it names no command")
	}
	if err != nil {
		return Holds{}, fmt.Errorf("cannot use %s, which readygate units sync writes: %w", filepath.Join(root, HoldsFile), err)
	}
	return h, nil
}

// Links returns the links to readygate by which containerd starts the plugins.
func (h Holds) Links() []string {
	if !IsPlugin(h.Link) {
		return nil
	}
	return []string{h.Link, filepath.Join(filepath.Dir(h.Link), SparePluginName)}
}

// argv returns the command line of one of the roles of "readygate pod".
func (h Holds) argv(role string, pod gate.Unit) []string {
	return slices.Concat(h.Command[:1], []string{Command, role, string(pod)}, h.Command[1:])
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

// isStatic reports whether kubelet has a sandbox's pod from a file.
func isStatic(annotations map[string]string) bool { return annotations[sourceKey] == "file" }

const sourceKey = "kubernetes.io/config.source"

// likeliest returns the one of pods that a static pod's sandbox is named after, or "". It reads no file.
//
// kubelet adds the node's name to the manifest's, and tells no one the node's
// name. So the answer is sure only if the node is called as the host is.
func likeliest(sandbox string, pods []gate.Unit) (best gate.Unit, sure bool) {
	host, _ := os.Hostname()
	for _, pod := range pods {
		node, ok := strings.CutPrefix(sandbox, nameOf(pod)+"-")
		if ok && strings.EqualFold(node, host) {
			return pod, true
		}
		if ok && len(pod) > len(best) {
			best = pod
		}
	}
	return best, false
}

// owns reports whether a sandbox is the pod's: "etcd-backup-a" is etcd's only if no manifest is called etcd-backup.
func (h Holds) owns(pod gate.Unit, sandbox string) bool {
	best, sure := likeliest(sandbox, append(slices.Clip(h.Pods), pod))
	return best == pod && (sure || !slices.ContainsFunc(manifestNames(h.Manifests), func(name string) bool {
		return len(name) > len(nameOf(pod)) && strings.HasPrefix(sandbox, name+"-")
	}))
}

// manifestNames reads the folder as kubelet does: every file whose name has no dot in front.
func manifestNames(dir string) (names []string) {
	entries, _ := sys.ReadDir("", dir) // in doubt, the pod is held
	for _, entry := range entries {
		var manifest struct{ Metadata struct{ Name string } }
		text, _ := sys.ReadFile("", filepath.Join(dir, entry.Name()))
		if !strings.HasPrefix(entry.Name(), ".") && yaml.Unmarshal(text, &manifest) == nil {
			names = append(names, manifest.Metadata.Name)
		}
	}
	return names
}
