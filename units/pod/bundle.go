package pod

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	oci "github.com/opencontainers/runtime-spec/specs-go"

	"readygate/gate"
	"readygate/gate/sys"
)

// volumePatience ends the look at a dead disk.
const volumePatience = 500 * time.Millisecond

// A bundle is a container as runc has made it, ready to start.
type bundle struct {
	state oci.State
	spec  oci.Spec
	root  string // where the host has the container's image
}

// readBundle reads the bundle that runc names on a hook's stdin.
func readBundle(stdin io.Reader) (b bundle, err error) {
	if err := json.NewDecoder(stdin).Decode(&b.state); err != nil {
		return b, fmt.Errorf("only runc can run a pod's hook: %w", err)
	}
	path := filepath.Join(b.state.Bundle, "config.json")
	if b.spec, err = sys.ReadJSON[oci.Spec](path); err != nil {
		return b, err
	}
	if b.spec.Process == nil || b.spec.Root == nil {
		return b, fmt.Errorf("%s has no process or no root", path)
	}
	if b.root = b.spec.Root.Path; !filepath.IsAbs(b.root) {
		b.root = filepath.Join(b.state.Bundle, b.root)
	}
	b.root, err = filepath.EvalSymlinks(b.root)
	return b, err
}

// crioKeys has CRI-O's annotation for each of containerd's.
var crioKeys = map[string]string{
	"sandbox-name": "io.kubernetes.pod.name", "sandbox-id": "io.kubernetes.cri-o.SandboxID",
	"container-name": "io.kubernetes.container.name", "image-name": "io.kubernetes.cri-o.Image",
}

// says returns what the runtime has noted of the container.
func (b bundle) says(key string) string {
	if b.spec.Annotations["io.container.manager"] == "cri-o" {
		return b.spec.Annotations[crioKeys[key]]
	}
	return b.spec.Annotations["io.kubernetes.cri."+key]
}

func (b bundle) attempt() attempt {
	process := b.spec.Process
	launch := gate.Launch{Args: process.Args, Env: process.Env, Dir: process.Cwd, User: fmt.Sprintf("%d:%d", process.User.UID, process.User.GID), Mounts: b.volumes()}
	for _, arg := range process.Args {
		for _, word := range strings.FieldsFunc(arg, func(r rune) bool { return r == '=' || r == ',' }) {
			if filepath.IsAbs(word) && statUnder(b.root, word) != nil {
				launch.InImage = append(launch.InImage, word)
			}
		}
	}
	return attempt{Container: b.state.ID, Name: b.says("container-name"), Image: b.says("image-name"), Sandbox: b.says("sandbox-id"), Launch: launch}
}

// volumes returns the host's path for each path in the container that is bound to one.
func (b bundle) volumes() map[string]string {
	volumes := map[string]string{}
	for _, mount := range b.spec.Mounts {
		if filepath.IsAbs(mount.Source) {
			volumes[mount.Destination] = mount.Source
		}
	}
	return volumes
}

// statUnder returns nil if there is no such file.
func statUnder(root, path string) os.FileInfo {
	resolved, err := sys.Resolve(root, path)
	if err != nil {
		return nil
	}
	info, _ := os.Stat(filepath.Join(root, resolved))
	return info
}

// isStale reports whether the container may not see in its volumes what the host does.
//
// runc mounts them before it runs the hook. A disk that is mounted after that, or a file
// that is replaced, opens the gate, but this container still has what was there before.
func (b bundle) isStale() bool {
	same, _ := sys.Within(volumePatience, "a volume", func() (bool, error) {
		// Overlays are containers' roots, which come and go.
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.FSType == "overlay", false })
		inside := filepath.Join("/proc", strconv.Itoa(b.state.Pid), "root", b.root) // its mounts are made, but its root is still the host's
		for destination, source := range b.volumes() {
			places := []string{"."}
			for _, m := range mounts {
				if below, ok := strings.CutPrefix(m.Mountpoint, strings.TrimSuffix(source, "/")+"/"); ok {
					places = append(places, below)
				}
			}
			if slices.ContainsFunc(places, func(place string) bool {
				return !os.SameFile(statUnder("", filepath.Join(source, place)), statUnder(inside, filepath.Join(destination, place)))
			}) {
				return false, nil
			}
		}
		return err == nil, nil
	})
	return !same
}
