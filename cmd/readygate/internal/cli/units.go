package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/units"
	"readygate/units/dropin"
	"readygate/units/systemd"
)

func unitsCommand() command {
	operands := []string{"sync", "remove", "reload"}
	return command{
		name: "units", args: "(sync | remove | reload) [FLAGS]", operands: operands,
		summary: "Put the config's holds on units and pods in force, or remove them",
		details: `"sync" writes a drop-in for each unit in a gate's holds, removes those of its own
that are stale, reloads systemd and the daemon, and confirms each hold with
systemd. For pods it installs and starts containerd's plugin. It refuses a config
with a deadlock. "remove" takes all of that away, and needs no config. Neither
touches a file that readygate did not write.
"reload" is systemctl daemon-reload for an upgrade of readygate: it first makes
sure that the waits of the old release will live through it.`,
		examples: `readygate units sync --dry-run
readygate units sync --root /mnt/image
readygate units remove`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			dryRun := flags.Bool("dry-run", false, "show what would change")
			asJSON := flags.Bool("json", false, "print the changes, the errors and the warnings as JSON")
			force := flags.Bool("force", false, "sync in spite of a deadlock, and put that on the record")
			uninstall := flags.Bool("uninstall", false, "with remove: refuse while a static pod's manifest mounts this binary")
			binary := defineBinary(flags)
			return func(a *app, args []string) error {
				switch r := a.newReport(*asJSON); {
				case len(args) != 1:
					return usagef(`units wants "sync" or "remove", or in an upgrade "reload"`)
				case *uninstall && args[0] != "remove":
					return usagef("--uninstall goes only with units remove")
				case args[0] == "sync":
					return r.finish(r.syncUnits(*root, *binary, *dryRun, *force))
				case args[0] == "reload" && *root == "" && !*dryRun:
					return r.finish(r.reloadSystemd())
				case args[0] == "reload":
					return usagef("units reload goes with neither --root nor --dry-run")
				case args[0] == "remove":
					if *uninstall {
						if err := refuseIfMounted(*root); err != nil {
							return r.finish(err)
						}
					}
					return r.finish(r.changeUnits(nil, dropin.Options{Root: string(*root)}, *dryRun))
				}
				return usagef("unknown command %s%s", option.Quote("units "+args[0]), suggest(args[0], operands, "choices"))
			}
		},
	}
}

func defineBinary(flags *pflag.FlagSet) *string {
	var binary string
	cmdline.Var(flags, &binary, "binary", func(path string) (string, error) {
		if !filepath.IsAbs(path) {
			return "", errors.New("systemd needs an absolute path")
		}
		return path, nil
	}, "the `FILE` that drop-ins run (default: where this readygate is)")
	return &binary
}

func (r *report) syncUnits(root rootDir, binary string, dryRun, force bool) error {
	cfg, err := r.loadUnder(root)
	if err != nil {
		return err
	}
	findings, err := inspect.Traps(cfg.Gates, inspect.Options{Root: string(root), Usage: checkUsage})
	if err != nil {
		return badConfig(err)
	}
	var overruled []string
	for i, f := range findings {
		if force && f.Severity == inspect.Error {
			findings[i].Severity, overruled = inspect.Warning, append(overruled, f.Message)
		}
	}
	if r.add(findings...) != nil {
		return usagef("no drop-in was changed; if this is a false alarm, use --force")
	}
	opts, err := r.dropinOptions(root, cfg, binary)
	if err != nil {
		return err
	}
	if strings.Contains(opts.Binary, "/go-build") {
		return usagef("%s belongs to go run and will be gone at the next boot; install readygate, or give --binary", opts.Binary)
	}
	if !root.has(opts.Binary) {
		r.warn("%s%s does not exist yet; held units cannot start without it", root, opts.Binary)
	}
	if _, inside := root.inside(cfg.Path); !inside {
		r.warn("%s is outside %s; the drop-ins expect these gates in the node's own config", cfg.Path, root)
	}
	if root != "" || dryRun {
		return r.changeUnits(cfg.Gates, opts, dryRun)
	}
	if err := systemd.NewManager().CanHold(context.Background()); err != nil && len(units.HeldServices(cfg.Gates)) > 0 {
		return usagef("%v; no drop-in was changed", err)
	}
	// The daemon first, so that no unit asks it for a hold that it does not know.
	if err := r.reloadDaemon(); err != nil {
		return err
	}
	if err := r.changeUnits(cfg.Gates, opts, false); err != nil {
		return err
	}
	if len(overruled) > 0 {
		r.reporter(r.sayLine).Record("forced sync", gate.Event{
			Type: gate.FallbackTaken, Fallback: gate.ForcedSync, Message: gate.OneLine("units sync --force went on in spite of: " + strings.Join(overruled, "; ")),
		})
	}
	r.awaitSettled(cfg.Gates)
	return r.confirmHolds(cfg.Gates)
}

// cannotHold reports whether a unit's own files rule out the hold, as opposed to our rights.
func cannotHold(err error) bool {
	return errors.Is(err, dropin.ErrCannotHold) && !errors.Is(err, fs.ErrPermission)
}

func (r *report) changeUnits(gates []gate.Gate, opts dropin.Options, dryRun bool) error {
	dropins, err := dropin.Plan(gates, opts)
	pods, podErr := r.planPods(gates, opts)
	changes := slices.Concat(dropins, pods)
	if err = errors.Join(err, podErr); cannotHold(err) {
		return badConfig(err)
	} else if err != nil {
		return err
	}
	if len(changes) == 0 {
		fmt.Fprintln(r.stdout, "the drop-ins need no change")
	}
	if dryRun {
		for _, change := range changes {
			r.change(string(change.Action), change.Path, change.Unit)
			fmt.Fprintf(r.stdout, "would %s %s\n", change.Action, change.Path)
			for line := range strings.Lines(change.Content) {
				fmt.Fprintf(r.stdout, "    %s", line)
			}
		}
		return nil
	}
	if err = errors.Join(dropin.Apply(dropins), r.applyPods(pods, opts.Root)); err == nil {
		for _, change := range changes {
			r.change(string(change.Action), change.Path, change.Unit)
			fmt.Fprintf(r.stdout, "%sd %s\n", change.Action, change.Path)
		}
	}
	if opts.Root != "" {
		return err
	}
	if gates == nil {
		r.warnOfRefused(dropins)
	}
	// Also with no change: an earlier run may have been cut short before this.
	return errors.Join(err, r.reloadSystemd())
}
