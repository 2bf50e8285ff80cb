package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"readygate/gate"
	"readygate/gate/disk"
	"readygate/gate/textfile"
	"readygate/units/containerd"
	"readygate/units/cri"
	"readygate/units/dropin"
)

// Options say where the holds go and what they run.
type Options struct {
	dropin.Options

	Runtime    containerd.Runtime
	RuntimeDir string
	Manifests  string
}

// Plan returns the changes that make the node hold the pods of gates; none means that it does.
func Plan(gates []gate.Gate, opts Options) ([]dropin.Change, error) {
	old, _ := ReadHolds(opts.Root) // a damaged file is replaced
	runtime := opts.Runtime
	h := Holds{
		Command: append([]string{opts.Binary}, opts.Flags...), Dir: Dir(opts.RuntimeDir), Manifests: opts.Manifests,
		Link: filepath.Join(runtime.PluginDir, PluginName), Runtime: cri.Runtime(runtime.Socket), PluginSocket: runtime.PluginSocket,
	}
	for _, g := range gates {
		h.Pods = append(h.Pods, slices.DeleteFunc(slices.Clone(g.Holds), func(u gate.Unit) bool { return !u.IsPod() })...)
	}
	slices.Sort(h.Pods)
	h.Pods = slices.Compact(h.Pods)

	// The file comes first, since a plugin does not start without it.
	type want struct{ path, content string }
	wants := []want{{path: HoldsFile}, {path: h.Link}}
	if len(h.Pods) > 0 {
		text, err := json.MarshalIndent(h, "", "  ")
		if err != nil {
			return nil, err
		}
		wants[0].content, wants[1].content = string(text)+"\n", opts.Binary
	}
	if old.Link != h.Link && isLink(old.Link) {
		wants = append(wants, want{path: old.Link})
	}
	var changes []dropin.Change
	for _, w := range wants {
		change, err := plan(opts.Root, w.path, w.content)
		if err != nil {
			return nil, err
		}
		if change.Action != "" {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// isLink tells the link, whose content is its target, from the file.
func isLink(path string) bool { return filepath.Base(path) == PluginName }

// plan returns what gives path that content, or with none takes it away.
func plan(root, path, content string) (dropin.Change, error) {
	dir, err := textfile.Resolve(root, filepath.Dir(path))
	if err != nil {
		return dropin.Change{}, err
	}
	c := dropin.Change{Path: filepath.Join(root, dir, filepath.Base(path)), Content: content}
	info, err := os.Lstat(c.Path)
	switch {
	case textfile.Absent(err):
		if content != "" {
			c.Action = dropin.Create
		}
		return c, nil
	case err != nil:
		return c, err
	case isLink(path) && info.Mode().Type() != os.ModeSymlink:
		if content != "" {
			err = fmt.Errorf("%w pods: %s was not made by readygate; move it away", dropin.ErrCannotHold, c.Path)
		}
		return c, err
	}
	current, _ := os.Readlink(c.Path)
	if !isLink(path) {
		text, _ := textfile.Read(root, path) // what cannot be read is replaced
		current = string(text)
	}
	if content == "" {
		c.Action = dropin.Remove
	} else if content != current {
		c.Action = dropin.Update
	}
	return c, nil
}

// Apply makes the changes of a plan, so that they survive a power cut.
func Apply(changes []dropin.Change) error {
	for _, c := range changes {
		if err := errors.Join(apply(c), disk.SyncDir(filepath.Dir(c.Path))); err != nil {
			return fmt.Errorf("cannot %s %s: %w", c.Action, c.Path, err)
		}
	}
	return nil
}

func apply(c dropin.Change) error {
	if !isLink(c.Path) && c.Action != dropin.Remove {
		return disk.Write(c.Path, []byte(c.Content), 0o644)
	}
	// No temporary name: containerd refuses to start with one among its plugins.
	if err := os.Remove(c.Path); err != nil && !textfile.Absent(err) {
		return err
	}
	if c.Action == dropin.Remove {
		return nil
	}
	if err := disk.MakePublicDir(filepath.Dir(c.Path)); err != nil {
		return err
	}
	return os.Symlink(c.Content, c.Path)
}
