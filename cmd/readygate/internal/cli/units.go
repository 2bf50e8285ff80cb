package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/node"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/gate/socket"
	"readygate/units"
	"readygate/units/install"
	"readygate/units/pod"
	"readygate/units/systemd"
)

func unitsCommand(a *app, flags *pflag.FlagSet) command {
	operands := []string{"sync", "remove", "reload"}
	a.defineRoot(flags)
	dryRun := flags.Bool("dry-run", false, "show what would change")
	flags.BoolVar(&a.asJSON, "json", false, "print the changes, the errors and the warnings as JSON")
	force := flags.Bool("force", false, "sync in spite of a deadlock, and put that on the record")
	uninstall := flags.Bool("uninstall", false, "with remove: refuse while a static pod's manifest mounts this binary")
	a.defineBinary(flags)
	return command{
		args: "(sync | remove | reload) [FLAGS]", operands: operands,
		summary: "Put the config's holds on units and pods in force, or remove them",
		details: `"sync" writes a drop-in for each unit in a gate's holds, removes those of its own
that are stale, reloads systemd and the daemon, and confirms each hold with
systemd. For pods it installs and starts containerd's plugins. It refuses a config
with a deadlock, and ends by saying what is enforced and what would be held.
"remove" takes all of that away, and needs no config. Neither touches a file
that readygate did not write.
"reload" follows an upgrade of readygate: it brings the drop-ins to the new
format, reloads systemd, and replaces the plugins. It holds nothing new.`,
		examples: `readygate units sync --dry-run
readygate units sync --root /mnt/image
readygate units remove`,
		run: func(args []string) error {
			switch r := a.newReport(); {
			case len(args) != 1:
				return usagef(`units wants "sync" or "remove", or in an upgrade "reload"`)
			case *uninstall && args[0] != "remove":
				return usagef("--uninstall goes only with units remove")
			case args[0] == "sync":
				return r.finish(r.syncUnits(*dryRun, *force))
			case args[0] == "remove":
				return r.finish(r.removeUnits(*dryRun, *uninstall))
			case args[0] != "reload":
				return usagef("unknown command %s%s", option.Quote("units "+args[0]), suggest(args[0], operands, "choices"))
			case a.root != "" || *dryRun:
				return usagef("units reload goes with neither --root nor --dry-run")
			default: // it does what it can, since the old release is gone either way
				changes, err := install.PlanUpgrade("")
				return r.finish(errors.Join(err, r.makeChanges(changes, false)))
			}
		},
	}
}

func (r *report) syncUnits(dryRun, force bool) error {
	cfg, err := r.loadUnderRoot()
	if err != nil {
		return badConfig(err)
	}
	_, findings, err := validate.Config(cfg, nil, validate.Options{Root: string(r.root), Usage: checkUsage})
	if err != nil {
		return badConfig(err)
	}
	var overruled []string
	for i, f := range findings {
		if force && f.Severity == validate.Error {
			findings[i].Severity, overruled = validate.Warning, append(overruled, f.Message)
		}
	}
	if r.add(findings...) != nil {
		return usagef("no drop-in was changed; if this is a false alarm, use --force")
	}
	opts, err := r.dropinOptions(cfg.Path)
	if err != nil {
		return err
	}
	if strings.Contains(opts.Binary, "/go-build") {
		return usagef("%s belongs to go run and will be gone at the next boot; install readygate, or give --binary", opts.Binary)
	}
	if !r.root.has(opts.Binary) {
		r.warn("%s%s does not exist yet; held units cannot start without it", r.root, opts.Binary)
	}
	if _, inside := r.root.inside(cfg.Path); !inside {
		r.warn("%s is outside %s; the drop-ins expect these gates in the node's own config", cfg.Path, r.root)
	}
	changes, podErr, err := r.planHolds(cfg, opts)
	if err = errors.Join(err, podErr); cannotHold(err) {
		return badConfig(err)
	} else if err != nil {
		return err
	}
	if r.root != "" || dryRun {
		return r.makeChanges(changes, dryRun)
	}
	if err := systemd.NewManager().CanHold(r.ctx); err != nil && len(units.HeldServices(cfg.Gates)) > 0 {
		return usagef("%v; no drop-in was changed", err)
	}
	// The daemon first, so that no unit asks it for a hold that it does not know.
	switch err := r.daemon().Reload(r.within(2 * statusTimeout)); {
	case socket.HasCode(err, socket.Forbidden):
		return err
	case errors.Is(err, socket.ErrNoDaemon):
		r.warn("%v; held units will check for themselves, with no turns and no late start", err)
	case err != nil:
		r.warn("the daemon was not reloaded: %v", err)
	}
	if err := r.makeChanges(changes, false); err != nil {
		return err
	}
	if len(overruled) > 0 {
		r.reporter(r.sayLine).Record("forced sync", gate.Event{
			Type: gate.FallbackTaken, Fallback: gate.ForcedSync, Message: gate.OneLine("units sync --force went on in spite of: " + strings.Join(overruled, "; ")),
		})
	}
	if err := r.confirmHolds(cfg.Gates); err != nil {
		return err
	}
	r.describeHolds(cfg.Gates)
	return nil
}

// cannotHold reports whether a unit's own files rule out the hold, as opposed to our rights.
func cannotHold(err error) bool {
	return errors.Is(err, install.ErrCannotHold) && !errors.Is(err, fs.ErrPermission)
}

// planHolds returns the changes that put a config's holds in force, and apart from
// other errors, why no pod can be held. A hold that no one wrote is left out if it cannot work.
func (r *report) planHolds(cfg *config.Config, opts install.Options) (changes []install.Change, podErr, err error) {
	gates := cfg.WithCovers()
	var written, derived []gate.Unit
	for _, g := range gates {
		for _, unit := range g.Holds {
			if cfg.WrittenHold(g.Name, unit) {
				written = append(written, unit)
			} else {
				derived = append(derived, unit)
			}
		}
	}
	opts.Excuse = func(unit gate.Unit, why error) bool {
		excused := slices.Contains(derived, unit) && !slices.Contains(written, unit) && !errors.Is(why, fs.ErrPermission)
		if excused {
			r.warn("%s is not held: %v", unit, why)
		}
		return excused
	}
	opts.Pods, err = r.pluginPlaces(slices.ContainsFunc(slices.Concat(written, derived), gate.Unit.IsPod))
	switch {
	case err != nil && slices.ContainsFunc(written, gate.Unit.IsPod):
		opts.Pods, podErr = nil, fmt.Errorf("%w pods: %w", install.ErrCannotHold, err)
	case err != nil && !errors.Is(err, pod.ErrNotInstalled): // one that is installed later finds the plugins
		opts.Pods = nil
		r.warn("no pod is held: %v", err)
	}
	changes, err = install.Plan(gates, opts)
	return changes, podErr, err
}

func (r *report) removeUnits(dryRun, uninstall bool) error {
	if uninstall {
		binary, err := r.root.binary()
		if err != nil {
			return fmt.Errorf("cannot tell where readygate is: %w", err)
		}
		// A node that cannot be read must not make the package impossible to remove.
		if manifests, _ := node.ManifestsMounting(string(r.root), binary); len(manifests) > 0 {
			return usagef("%s is mounted by %s, which could not start without it; take readygate out of the manifest first", binary, strings.Join(manifests, " and "))
		}
	}
	places, _ := r.pluginPlaces(false) // which cannot fail with no pod to hold
	changes, err := install.Plan(nil, install.Options{Root: string(r.root), Pods: places})
	if err != nil {
		return err
	}
	if err = r.makeChanges(changes, dryRun); r.root == "" && !dryRun {
		r.warnOfRefused(changes)
	}
	return err
}

// makeChanges writes the files and, on this host, has systemd and containerd take them up.
func (r *report) makeChanges(changes []install.Change, dryRun bool) (err error) {
	if len(changes) == 0 {
		r.tell("the drop-ins need no change")
	}
	before, _ := pod.ReadHolds(string(r.root)) // with a damaged file, no plugin can be found
	if !dryRun {
		err = install.Apply(changes)
	}
	for _, c := range changes {
		if err != nil {
			break
		}
		if r.change(c); !dryRun {
			r.tell("%sd %s", c.Action, c.Path)
			continue
		}
		r.tell("would %s %s", c.Action, c.Path)
		for line := range strings.Lines(c.Content) {
			r.tell("    %s", strings.TrimSuffix(line, "\n"))
		}
	}
	if r.root != "" || dryRun {
		return err
	}
	// Also with no change: an earlier run may have been cut short before this.
	return errors.Join(err, r.reloadPlugins(before), r.reloadSystemd())
}
