package install

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/units/pod"
	"readygate/units/unitfile"
)

// PlanUpgrade returns the changes that bring what an earlier release has installed
// to today's form. It needs no config, and holds the same units and pods as before.
func PlanUpgrade(root string) ([]Change, error) {
	changes, err := upgradeDropIns(root)
	h, _ := pod.ReadHolds(root) // a damaged file is for units sync
	if len(h.Pods) == 0 {
		return changes, err
	}
	pods, podErr := planPods(root, h)
	return append(changes, pods...), errors.Join(err, podErr)
}

func upgradeDropIns(root string) (changes []Change, err error) {
	installed, err := planRemoval(root, nil)
	if err != nil || len(installed) == 0 {
		return nil, err
	}
	tree, err := unitfile.Open(root)
	if err != nil {
		return nil, fmt.Errorf("cannot read the unit files: %w", err)
	}
	var faults []error
	for _, old := range installed {
		opts, err := optionsOf(tree, old.Unit)
		if opts.Root = root; err == nil {
			changes, err = planDropIn(changes, tree, old.Unit, opts)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("cannot upgrade %s: %w", old.Path, err))
		}
	}
	return changes, errors.Join(faults...)
}

// optionsOf reads them from a drop-in's wait: "wait GATES --unit %n FLAGS" in format 1, and "wait --hold %n FLAGS" in 2.
func optionsOf(tree *unitfile.Tree, name gate.Unit) (Options, error) {
	unit, err := tree.Load(name)
	if err != nil {
		return Options{}, err
	}
	commands, err := unit.Without(func(path string) bool { return filepath.Base(path) != FileName }).Commands("ExecStartPre")
	for _, c := range slices.Backward(commands) { // an instance's own file comes after its template's
		i := slices.IndexFunc(c.Argv, func(arg string) bool { return arg == "--unit" || arg == "--hold" })
		if filepath.Base(c.Source.File) != FileName || i < 0 || i+1 == len(c.Argv) {
			continue
		}
		opts := Options{Binary: c.Argv[0]}
		for _, flag := range c.Argv[i+2:] {
			opts.Flags = append(opts.Flags, strings.ReplaceAll(flag, "$$", "$"))
		}
		return opts, nil
	}
	return Options{}, errors.Join(errors.New("it has no wait"), err)
}
