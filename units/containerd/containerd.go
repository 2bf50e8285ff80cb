// Package containerd reads from a node's files whether its containerd runs NRI
// plugins, and where. It runs nothing, so it also works on an image.
package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate/textfile"
	"readygate/units/unitfile"
)

const defaultConfig = "/etc/containerd/config.toml"

// ErrNotFound means that the node has no containerd, or not yet.
var ErrNotFound = errors.New("containerd is not installed")

// A Runtime is where a containerd and its plugins meet. Paths are the node's own.
type Runtime struct {
	Socket       string // CRI's
	PluginDir    string // containerd starts what is in it
	PluginSocket string // for a plugin that starts later; "" if that is turned off
}

// Find returns the containerd of the node under root. The error is nil if pods
// can be held there. Otherwise it says why not and what to do, and the Runtime
// has the best guess.
func Find(root string) (Runtime, error) {
	program, argv, err := command(root)
	if err != nil {
		return defaults().runtime(), err
	}
	cfg, err := readConfig(root, flag(argv, "config", defaultConfig))
	cfg.Socket = flag(argv, "address", cfg.Socket)
	if err != nil {
		return cfg.runtime(), fmt.Errorf("cannot tell whether containerd runs NRI plugins: %w", err)
	}
	if program == "" {
		return cfg.runtime(), fmt.Errorf("%w, and pods are held by a plugin of containerd 2 (or 1.7 with NRI on)", ErrNotFound)
	}
	// Distributions build it in ways that leave no version to read, but these names are in every build.
	has, err := contains(filepath.Join(root, program), "NRI_PLUGIN_SOCKET", "containerd/containerd/v2/")
	if err != nil {
		return cfg.runtime(), fmt.Errorf("cannot tell whether containerd runs NRI plugins: %w", err)
	}
	hasNRI, onByDefault := has[0], has[1]
	switch off := cfg.NRI.Disable; {
	case !hasNRI:
		err = fmt.Errorf("%s is older than 1.7 and has no NRI plugins, which hold pods; install containerd 2, where they are on by default", program)
	case cfg.disabledIn != "":
		err = fmt.Errorf("NRI, which holds pods, is off in containerd: take %q out of disabled_plugins in %s, and restart containerd", nriPlugin, cfg.disabledIn)
	case isTrue(off), off == nil && !onByDefault:
		err = fmt.Errorf("NRI, which holds pods, is off in containerd: set disable = false under [plugins.%q] in %s, and restart containerd", nriPlugin, cfg.switchIn)
	case isTrue(cfg.NRI.Validator.Enable) && isTrue(cfg.NRI.Validator.RejectHooks): // a held pod would never start
		err = fmt.Errorf("containerd rejects the hooks that hold pods: set reject_oci_hook_adjustment = false in %s, and restart containerd", cfg.rejectIn)
	}
	return cfg.runtime(), err
}

// command returns the program that containerd.service runs, or "", and its command line.
func command(root string) (program string, argv []string, err error) {
	tree, err := unitfile.Open(root)
	if err != nil {
		return "", nil, err
	}
	if unit, err := tree.Load("containerd.service"); err == nil {
		commands, _ := unit.Commands("ExecStart") // a broken unit leaves the usual places
		for _, c := range commands {
			argv = append(argv, c.Argv...)
		}
	}
	for _, place := range slices.Concat(argv, []string{"/usr/local/bin/containerd", "/usr/bin/containerd"}) {
		if !filepath.IsAbs(place) || filepath.Base(place) != "containerd" {
			continue
		}
		path, err := textfile.Resolve(root, place)
		if err != nil {
			return "", nil, err
		}
		if info, err := os.Stat(filepath.Join(root, path)); err == nil && info.Mode().IsRegular() {
			return path, argv, nil
		}
	}
	return "", argv, nil
}

// flag returns the value of one of containerd's flags, whose short form is its first letter.
func flag(argv []string, long, value string) string {
	for i, arg := range argv {
		switch name, given, joined := strings.Cut(arg, "="); {
		case name != "--"+long && name != "-"+long && name != "-"+long[:1]:
		case joined:
			value = given
		case i+1 < len(argv):
			value = argv[i+1]
		}
	}
	return value
}

// contains reports which of the short texts are in a large file.
func contains(path string, texts ...string) ([]bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const overlap = 64
	found, chunk := make([]bool, len(texts)), make([]byte, 1<<20)
	for at := int64(0); ; at += int64(len(chunk) - overlap) {
		n, err := file.ReadAt(chunk, at)
		for i, text := range texts {
			found[i] = found[i] || bytes.Contains(chunk[:n], []byte(text))
		}
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
	}
}
