// Package dropin writes and removes the drop-ins that make units wait for their gates.
package dropin

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"readygate/gate"
	"readygate/gate/textfile"
	"readygate/units/unitfile"
)

// FileName is the name of every drop-in. It sorts after override.conf and the
// like, so that a reset of ExecStartPre= there does not drop the wait.
const FileName = "zz-readygate.conf"

// Options say where the drop-ins go and what they run.
type Options struct {
	Root   string   // "" for this host
	Binary string   // absolute, as seen from inside Root
	Flags  []string // more arguments for the wait, such as --config FILE
}

// An Action is what a Change does to its file.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Remove Action = "remove"
)

// A Change is one step towards drop-ins that match the config.
type Change struct {
	Unit    gate.Unit
	Path    string // with Root in front
	Action  Action
	Content string // empty for Remove
	// FormatOnly marks an Update of a file that holds the unit as it should, in an older format.
	FormatOnly bool
}

// ErrCannotHold is the error of a plan with a unit that no drop-in would hold.
var ErrCannotHold = errors.New("cannot hold")

// Plan returns the changes that make the drop-ins match gates; none means that
// they do. With no gates it plans the removal of all, and reads no unit file.
func Plan(gates []gate.Gate, opts Options) ([]Change, error) {
	wanted, err := wantedFiles(gates, opts)
	if err != nil {
		return nil, err
	}
	var changes []Change
	keep := map[string]bool{}
	for _, change := range wanted {
		keep[change.Path] = true
		current, err := readOurs(change.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			change.Action = Create
		case err != nil:
			return nil, fmt.Errorf("%w %s: %w", ErrCannotHold, change.Unit, err)
		case current == change.Content:
			continue
		default:
			change.Action, change.FormatOnly = Update, isFormat1Of(change.Content, current)
		}
		changes = append(changes, change)
	}
	stale, err := staleFiles(opts.Root, keep)
	return append(changes, stale...), err
}

func wantedFiles(gates []gate.Gate, opts Options) ([]Change, error) {
	if !slices.ContainsFunc(gates, func(g gate.Gate) bool { return len(g.Holds) > 0 }) {
		return nil, nil
	}
	tree, err := unitfile.Open(opts.Root)
	if err != nil {
		return nil, fmt.Errorf("cannot read the unit files: %w", err)
	}
	held := map[gate.Unit]bool{}
	for _, g := range gates {
		for _, name := range g.Holds {
			if !name.IsPod() {
				held[tree.Canonical(name)] = true
			}
		}
	}
	var files []Change
	for _, name := range slices.Sorted(maps.Keys(held)) {
		file, err := wantedFile(tree, name, opts)
		if err != nil {
			return nil, fmt.Errorf("%w %s: %w", ErrCannotHold, name, err)
		}
		files = append(files, file)
	}
	return files, nil
}

func wantedFile(tree *unitfile.Tree, name gate.Unit, opts Options) (Change, error) {
	unit, err := tree.Load(name)
	if err != nil {
		return Change{}, err
	}
	content, err := render(unit.Without(IsOurs), opts)
	if err != nil {
		return Change{}, err
	}
	path, err := pathOf(opts.Root, name)
	return Change{Unit: name, Path: path, Content: content}, err
}

func staleFiles(root string, keep map[string]bool) ([]Change, error) {
	entries, err := textfile.ReadDir(root, unitfile.AdminDir)
	if err != nil {
		return nil, fmt.Errorf("cannot look for old drop-ins: %w", err)
	}
	var changes []Change
	for _, entry := range entries {
		name, isDropInDir := strings.CutSuffix(entry.Name(), ".d")
		path, err := pathOf(root, gate.Unit(name))
		if !isDropInDir || err != nil || keep[path] {
			continue
		}
		_, err = readOurs(path)
		switch {
		case err == nil:
			changes = append(changes, Change{Unit: gate.Unit(name), Path: path, Action: Remove})
		case !errors.Is(err, errForeign) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
			return nil, fmt.Errorf("cannot look for old drop-ins: %w", err)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, nil
}

func pathOf(root string, name gate.Unit) (string, error) {
	dir, err := textfile.Resolve(root, filepath.Join(unitfile.AdminDir, string(name)+".d"))
	return filepath.Join(root, dir, FileName), err
}

// IsOurs reports whether path has the name of one of readygate's drop-ins.
func IsOurs(path string) bool { return filepath.Base(path) == FileName || IsCover(path) }

var errForeign = errors.New("was not written by readygate; move it away")

// readOurs reads a drop-in that bears the marker, of whatever version.
func readOurs(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if info.Mode().IsRegular() && info.Size() <= textfile.MaxSize {
		text, err := os.ReadFile(path)
		if err != nil || bytes.HasPrefix(bytes.TrimPrefix(text, []byte("\ufeff")), []byte(marker)) {
			return string(text), err
		}
	}
	return "", fmt.Errorf("%s %w", path, errForeign)
}
