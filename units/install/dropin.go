package install

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/systemd"
	"readygate/units/unitfile"
)

// FileName is the name of every drop-in. It sorts after override.conf and the
// like, so that a reset of ExecStartPre= there does not drop the wait.
const FileName = "zz-readygate.conf"

const (
	marker = "# readygate drop-in, format "

	header = marker + `2
# Written by "readygate units sync", which overwrites any edit.

[Unit]
Wants=readygate.socket
After=readygate.socket
# Stays active until the unit is stopped, so that a stop is seen with the daemon down.
Wants=readygate-wanted@%n.target
`

	// A target is ordered after the units that it wants only if they have
	// DefaultDependencies=yes. These are that setting's other effects.
	ownDependencies = `# The default dependencies, spelled out so that no target waits for this unit.
DefaultDependencies=no
Requires=sysinit.target
After=sysinit.target basic.target
Conflicts=shutdown.target
Before=shutdown.target
`

	notifyAccess = `# Lets the wait show its cause and extend the start timeout.
NotifyAccess=exec
`
)

func hasMarker(text string) bool {
	return strings.HasPrefix(strings.TrimPrefix(text, "\ufeff"), marker)
}

// IsOurs reports whether path has the name of one of readygate's drop-ins.
func IsOurs(path string) bool { return filepath.Base(path) == FileName || systemd.IsRaise(path) }

// dropInOf returns a change that takes a unit's drop-in away, until it is given content.
func dropInOf(root string, name gate.Unit) (Change, error) {
	path, err := under(root, filepath.Join(unitfile.AdminDir, string(name)+".d", FileName))
	return Change{Unit: name, Path: path}, err
}

// Exists reports whether a unit of this host has a drop-in.
func Exists(unit gate.Unit) bool {
	return slices.ContainsFunc([]gate.Unit{unit, unitfile.Template(unit)}, func(name gate.Unit) bool {
		c, _ := dropInOf("", name) // which shows in the reading
		_, err := c.read()
		return err == nil
	})
}

// ConfigOf tells whether one of a unit's command lines, as systemd shows it, is
// the wait of a drop-in, and returns the config that it names, if any.
func ConfigOf(argv []string) (config string, isHold bool) {
	if i := slices.Index(argv, "--config"); 0 < i && i+1 < len(argv) {
		config = strings.ReplaceAll(argv[i+1], "$$", "$") // systemd expands that only as it runs the line
	}
	return config, len(argv) > 3 && argv[1] == "wait" && argv[2] == "--hold"
}

func planDropIns(services []gate.Unit, opts Options) (changes []Change, err error) {
	if len(services) == 0 {
		return planRemoval(opts.Root, nil)
	}
	tree, err := unitfile.Open(opts.Root)
	if err != nil {
		return nil, fmt.Errorf("cannot read the unit files: %w", err)
	}
	held := map[gate.Unit]bool{}
	for _, name := range services {
		held[tree.Canonical(name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		if changes, err = planDropIn(changes, tree, name, opts); err != nil && (opts.Excuse == nil || !opts.Excuse(name, err)) {
			return nil, fmt.Errorf("%w %s: %w", ErrCannotHold, name, err)
		}
	}
	stale, err := planRemoval(opts.Root, slices.Collect(maps.Keys(held)))
	return append(changes, stale...), err
}

func planDropIn(changes []Change, tree *unitfile.Tree, name gate.Unit, opts Options) ([]Change, error) {
	unit, err := tree.Load(name)
	if err != nil {
		return changes, err
	}
	c, err := dropInOf(opts.Root, name)
	if err != nil {
		return changes, err
	}
	if c.Content, err = render(unit.Without(IsOurs), opts); err != nil {
		return changes, err
	}
	return plan(changes, c)
}

// planRemoval plans that of all drop-ins but those of held units.
func planRemoval(root string, held []gate.Unit) (changes []Change, err error) {
	keep := map[string]bool{} // by path, since one unit's folder may be a link to another's
	for _, name := range held {
		c, _ := dropInOf(root, name) // one that cannot be found is not removed either
		keep[c.Path] = true
	}
	entries, err := sys.ReadDir(root, unitfile.AdminDir)
	for _, entry := range entries {
		name, isDropInDir := strings.CutSuffix(entry.Name(), ".d")
		if c, lost := dropInOf(root, gate.Unit(name)); err == nil && isDropInDir && lost == nil && !keep[c.Path] {
			changes, err = plan(changes, c)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot look for old drop-ins: %w", err)
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, nil
}

// render returns the drop-in for a unit, which is given without that drop-in.
func render(unit *unitfile.Unit, opts Options) (string, error) {
	if err := checkHoldable(unit); err != nil {
		return "", err
	}
	program, err := unitfile.QuoteProgram("+", opts.Binary) // "+" runs the wait as root and outside the unit's sandbox
	if err != nil {
		return "", err
	}
	content := header
	if unit.Bool("Unit", "DefaultDependencies", true) {
		content += ownDependencies
	}
	content += "\n[Service]\n"
	if !hearsExecStartPre(unit) {
		content += notifyAccess
	}
	content += "ExecStartPre=" + program + " wait --hold %n"
	for _, flag := range opts.Flags {
		content += " " + unitfile.Quote(flag)
	}
	return content + "\n" + strandedLine(opts.Binary), nil
}

// hearsExecStartPre reports whether NotifyAccess= is "exec" or "all". Unset, it is
// "none", or "main" under Type=notify, and "exec" includes the main process.
func hearsExecStartPre(unit *unitfile.Unit) bool {
	for _, s := range slices.Backward(unit.All("Service", "NotifyAccess")) {
		switch s.Value { // systemd ignores any other value
		case "exec", "all":
			return true
		case "none", "main":
			return false
		}
	}
	return false
}

func checkHoldable(unit *unitfile.Unit) error {
	if !strings.HasSuffix(string(unit.Name), ".service") {
		return errors.New("only a service can be held; hold the service that it starts or that needs it")
	}
	if unit.Name == "readygate.service" {
		return errors.New("the daemon would wait for itself")
	}
	for _, s := range unit.All("Service", "ExecStartPre") {
		if s.Value == "" && s.Source.File != unit.Path && filepath.Base(s.Source.File) > FileName {
			return fmt.Errorf("%s resets ExecStartPre= after %s and would drop the wait; give that file a name that sorts earlier", s.Source, FileName)
		}
	}
	return nil
}
