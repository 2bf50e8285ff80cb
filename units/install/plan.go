// Package install writes and removes what holds units and pods: a drop-in for each unit, and the files of containerd's plugins.
package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/pod"
)

// Options say where the files go and what they run.
type Options struct {
	Root   string   // "" for this host
	Binary string   // absolute, as seen from inside Root
	Flags  []string // more arguments for the wait, such as --config FILE
	// Pods has the places of the plugins. With nil, their files stay as they are.
	Pods *pod.Holds
	// Excuse, if set, is told of each unit that cannot be held, and reports whether the plan may go on without it.
	Excuse func(gate.Unit, error) bool
}

// An Action is what a Change does to its file.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Remove Action = "remove"
)

// A Change is one step towards files that match the config. Its JSON is what "units --json" prints.
type Change struct {
	Action  Action    `json:"action"`
	Path    string    `json:"path"`           // with Root in front
	Unit    gate.Unit `json:"unit,omitempty"` // of a drop-in; "" for a file of the pods
	Content string    `json:"-"`              // of a link, its target; empty for Remove
}

// ErrCannotHold is the error of a plan with a hold that no file would put in force.
var ErrCannotHold = errors.New("cannot hold")

var errForeign = errors.New("was not written by readygate; move it away")

// Held returns the services, templates among them, and the pods that gates hold, sorted and each once.
func Held(gates []gate.Gate) (services, pods []gate.Unit) {
	for _, g := range gates {
		services = append(services, g.Holds...)
	}
	slices.Sort(services)
	services = slices.Compact(services)
	pods = slices.DeleteFunc(slices.Clone(services), func(unit gate.Unit) bool { return !unit.IsPod() })
	return slices.DeleteFunc(services, gate.Unit.IsPod), pods
}

// Plan returns the changes that make the files match gates; none means that
// they do. With no gates it plans the removal of all, and reads no unit file.
func Plan(gates []gate.Gate, opts Options) ([]Change, error) {
	services, pods := Held(gates)
	changes, err := planDropIns(services, opts)
	if err != nil || opts.Pods == nil {
		return changes, err
	}
	h := *opts.Pods
	h.Command, h.Pods = append([]string{opts.Binary}, opts.Flags...), pods
	ofPods, err := planPods(opts.Root, h)
	return append(changes, ofPods...), err
}

// planPods plans the list of held pods, and the links by which containerd starts the plugins.
func planPods(root string, h pod.Holds) (changes []Change, err error) {
	old, _ := pod.ReadHolds(root) // a damaged file is replaced
	wanted := map[string]string{}
	if len(h.Pods) > 0 {
		text, err := json.MarshalIndent(h, "", "  ")
		if err != nil {
			return nil, err
		}
		wanted[pod.HoldsFile] = string(text) + "\n"
		for _, link := range h.Links() {
			wanted[link] = h.Command[0]
		}
	}
	links := slices.Concat(h.Links(), old.Links())
	slices.Sort(links)
	// The list comes first, since a plugin does not start without it.
	for _, path := range slices.Insert(slices.Compact(links), 0, pod.HoldsFile) {
		c := Change{Content: wanted[path]}
		if c.Path, err = under(root, path); err == nil {
			changes, err = plan(changes, c)
		}
		if err != nil {
			return nil, fmt.Errorf("%w pods: %w", ErrCannotHold, err)
		}
	}
	return changes, nil
}

// plan adds c to changes, with its action, unless its file is as it should be.
func plan(changes []Change, c Change) ([]Change, error) {
	current, err := c.read()
	switch absent := sys.Absent(err); {
	case c.Content == "" && (absent || errors.Is(err, errForeign)):
		return changes, nil
	case absent:
		c.Action = Create
	case err != nil:
		return changes, err
	case c.Content == "":
		c.Action = Remove
	case c.Content == current:
		return changes, nil
	default:
		c.Action = Update
	}
	return append(changes, c), nil
}

// read returns what the file of a change has now, or errForeign if it is not ours to change.
func (c Change) read() (string, error) {
	info, err := os.Lstat(c.Path)
	switch {
	case err != nil:
		return "", err
	case pod.IsPlugin(c.Path) && info.Mode().Type() == os.ModeSymlink:
		return os.Readlink(c.Path)
	case !pod.IsPlugin(c.Path) && c.Unit == "":
		text, _ := sys.ReadFile("", c.Path) // the list of pods is replaced if it cannot be read
		return string(text), nil
	case c.Unit != "" && info.Mode().IsRegular() && info.Size() <= sys.MaxFileSize:
		if text, err := os.ReadFile(c.Path); err != nil || hasMarker(string(text)) {
			return string(text), err
		}
	}
	return "", fmt.Errorf("%s %w", c.Path, errForeign)
}

// under returns a node's path as this host sees it. Its last part may be a link, which is not followed.
func under(root, path string) (string, error) {
	dir, err := sys.Resolve(root, filepath.Dir(path))
	return filepath.Join(root, dir, filepath.Base(path)), err
}

// Apply makes the changes of a plan, so that they survive a power cut. One that fails does not stop the others.
func Apply(changes []Change) error {
	var faults []error
	for _, c := range changes {
		if err := c.apply(); err != nil {
			faults = append(faults, fmt.Errorf("cannot %s %s: %w", c.Action, c.Path, err))
		}
	}
	return errors.Join(faults...)
}

func (c Change) apply() error {
	// The file may have been replaced since the plan was made.
	_, err := c.read()
	if err != nil && !sys.Absent(err) {
		return err
	}
	// A link gets no temporary name: containerd refuses to start with one among its plugins.
	if err == nil && (c.Action == Remove || pod.IsPlugin(c.Path)) {
		if err := os.Remove(c.Path); err != nil {
			return err
		}
	}
	dir := filepath.Dir(c.Path)
	switch {
	case c.Action == Remove && err != nil:
		return nil
	case c.Action == Remove && filepath.Base(dir) == string(c.Unit)+".d" && os.Remove(dir) == nil: // only if it is empty
		return sys.SyncDir(filepath.Dir(dir))
	case c.Action == Remove:
	case pod.IsPlugin(c.Path):
		err = errors.Join(sys.MakePublicDir(dir), os.Symlink(c.Content, c.Path))
	default:
		err = sys.WriteFile(c.Path, []byte(c.Content), 0o644)
	}
	if err != nil {
		return err
	}
	return errors.Join(sys.SyncDir(dir), sys.SyncDir(filepath.Dir(dir)))
}
