package pod

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/cri"
	"readygate/units/unitfile"
)

const containerdTOML = "/etc/containerd/config.toml"

// NRI's own places, in either runtime.
const defaultPluginDir, defaultPluginSocket = "/opt/nri/plugins", "/run/nri/nri.sock"

// ErrNotInstalled means that the node has no such runtime, or not yet.
var ErrNotInstalled = errors.New("not installed")

// A ContainerRuntime is where containerd or CRI-O and its plugins meet. Paths are the node's own.
type ContainerRuntime struct {
	Kind         Kind
	Socket       string   // CRI's
	PluginDir    string   // the runtime starts what is in it
	PluginSocket string   // for a plugin that starts later; "" if that is turned off
	Files        []string // the config files that say so, or would
}

// FindContainerd returns the containerd of the node under root. The error is nil if pods
// can be held there. Otherwise it says why not and what to do, and the result
// has the best guess. It runs nothing, so it also works on an image.
func FindContainerd(root string) (ContainerRuntime, error) {
	program, argv, b, err := findProgram(root, Containerd)
	cfg, unread := readConfig(root, flag(argv, containerdTOML, "config", "c"), b.isV2)
	nri := cfg.Plugins.NRI
	found := ContainerRuntime{
		Socket:    flag(argv, cmp.Or(cfg.Plugins.GRPC.Address, cfg.GRPC.Address, cri.DefaultSocket), "address", "a"),
		PluginDir: cmp.Or(nri.PluginPath, defaultPluginDir), Files: cfg.files,
	}
	if !nri.DisableConnections {
		found.PluginSocket = cmp.Or(nri.SocketPath, defaultPluginSocket)
	}
	switch err = cmp.Or(err, unread); {
	case err != nil:
		err = fmt.Errorf("cannot tell whether containerd runs NRI plugins: %w", err)
	case program == "":
		err = fmt.Errorf("containerd is %w, and pods are held by a plugin of containerd 2 (or 1.7.26 with NRI on)", ErrNotInstalled)
	case !b.holdsPods:
		err = fmt.Errorf("%s is older than 1.7.26, and has no working NRI plugins, which hold pods; install containerd 2, where they are on by default", program)
	case cfg.disabledIn != "":
		err = fmt.Errorf("NRI, which holds pods, is off in containerd: take %q out of disabled_plugins in %s, and restart containerd", nriPlugin, cfg.disabledIn)
	case nri.Disable:
		err = fmt.Errorf("NRI, which holds pods, is off in containerd: set disable = false under [plugins.%q] in %s, and restart containerd", nriPlugin, cfg.switchIn)
	case nri.Validator.Enable && nri.Validator.RejectHooks: // a held pod would never start
		err = fmt.Errorf("containerd rejects the hooks that hold pods: set reject_oci_hook_adjustment = false in %s, and restart containerd", cfg.rejectIn)
	}
	return found, err
}

// findProgram returns the program that a runtime's service runs, or "", and its command line.
func findProgram(root string, kind Kind) (program string, argv []string, b build, err error) {
	name := kind.String()
	tree, err := unitfile.Open(root)
	if err != nil {
		return "", nil, b, err
	}
	if unit, err := tree.Load(gate.Unit(name + ".service")); err == nil {
		commands, _ := unit.Commands("ExecStart") // a broken unit leaves the usual places
		for _, c := range commands {
			argv = append(argv, c.Argv...)
		}
	}
	for _, place := range slices.Concat(argv, []string{"/usr/local/bin/" + name, "/usr/bin/" + name}) {
		if !filepath.IsAbs(place) || filepath.Base(place) != name {
			continue
		}
		path, err := sys.Resolve(root, place)
		if err != nil {
			return "", nil, b, err
		}
		if info, err := os.Stat(filepath.Join(root, path)); err == nil && info.Mode().IsRegular() {
			b, err = buildOf(filepath.Join(root, path))
			return path, argv, b, err
		}
	}
	return "", argv, b, nil
}

// flag returns the value that argv gives a flag by any of its names, or else value.
func flag(argv []string, value string, names ...string) string {
	for i, arg := range argv {
		switch name, given, joined := strings.Cut(arg, "="); {
		case !strings.HasPrefix(name, "-") || !slices.Contains(names, strings.TrimLeft(name, "-")):
		case joined:
			value = given
		case i+1 < len(argv):
			value = argv[i+1]
		}
	}
	return value
}

// A build says what a runtime can do. Distributions build it in ways that leave no version to read.
type build struct{ holdsPods, isV2 bool }

// builds saves the daemon from reading a large file again at each start. It has a knownBuild for each path.
var builds sync.Map

type knownBuild struct {
	file  os.FileInfo
	build build
}

// buildOf looks for texts that are in every build.
func buildOf(path string) (b build, err error) {
	file, err := os.Open(path)
	if err != nil {
		return b, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return b, err
	}
	known, _ := builds.Load(path)
	if last, _ := known.(knownBuild); os.SameFile(last.file, info) && last.file.ModTime().Equal(info.ModTime()) && last.file.Size() == info.Size() {
		return last.build, nil
	}
	const overlap = 64
	chunk := make([]byte, 256<<10)
	for at := int64(0); at < info.Size() && !b.isV2; at += int64(len(chunk) - overlap) {
		n, err := file.ReadAt(chunk, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return b, err
		}
		has := func(text string) bool { return bytes.Contains(chunk[:n], []byte(text)) }
		b.isV2 = has("containerd/containerd/v2/")
		// With an older NRI, as before containerd 1.7.26, a plugin that the runtime starts is never asked about a container.
		b.holdsPods = b.holdsPods || b.isV2 || has("failed to synchronize pre-installed NRI")
	}
	builds.Store(path, knownBuild{info, b})
	return b, nil
}
