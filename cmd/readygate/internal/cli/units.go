package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/option"
	"readygate/units/dropin"
	"readygate/units/systemd"
)

// reloadTimeout allows for a daemon-reload on a busy machine.
const reloadTimeout = time.Minute

func unitsCommand() command {
	operands := []string{"sync", "remove"}
	return command{
		name: "units", args: "(sync | remove) [FLAGS]", operands: operands,
		summary: "Make the held units' drop-ins match the config, or remove them",
		details: `"sync" writes a drop-in for each unit in a gate's holds, removes those of its own
that are stale, and reloads systemd and the daemon. It refuses a config with a
deadlock. "remove" takes all of its drop-ins away, and needs no config. Neither
starts or stops a unit, or touches a file that readygate did not write.`,
		examples: `readygate units sync --dry-run
readygate units sync --root /mnt/image
readygate units remove`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			dryRun := flags.Bool("dry-run", false, "show what would change")
			asJSON := flags.Bool("json", false, "print the changes, the errors and the warnings as JSON")
			binary := defineBinary(flags)
			return func(a *app, args []string) error {
				switch r := a.newReport(*asJSON); {
				case len(args) != 1:
					return usagef(`units wants "sync" or "remove"`)
				case args[0] == "sync":
					return r.finish(r.syncUnits(*root, *binary, *dryRun))
				case args[0] == "remove":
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

func (r *report) syncUnits(root rootDir, binary string, dryRun bool) error {
	cfg, err := r.loadUnder(root)
	if err != nil {
		return err
	}
	findings, err := inspect.Traps(cfg.Gates, inspect.Options{Root: string(root), Usage: checkUsage})
	if err != nil {
		return badConfig(err)
	}
	if r.add(findings...) != nil {
		return usagef("no drop-in was changed")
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
	// The daemon first, so that no unit asks it for a gate that it does not know.
	if root == "" && !dryRun {
		if err := r.reloadDaemon(); err != nil {
			return err
		}
	}
	return r.changeUnits(cfg.Gates, opts, dryRun)
}

func (r *report) reloadDaemon() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*statusTimeout)
	defer cancel()
	err := r.daemon().Reload(ctx)
	switch {
	case err == nil:
	case api.HasCode(err, api.Forbidden):
		return err
	case errors.Is(err, api.ErrNoDaemon):
		r.warn("%v; held units will check for themselves, with no turns and no late start", err)
	default:
		r.warn("the daemon was not reloaded: %v", err)
	}
	return nil
}

// cannotHold reports whether a unit's own files rule out the hold, as opposed to our rights.
func cannotHold(err error) bool {
	return errors.Is(err, dropin.ErrCannotHold) && !errors.Is(err, fs.ErrPermission)
}

func (r *report) changeUnits(gates []gate.Gate, opts dropin.Options, dryRun bool) error {
	changes, err := dropin.Plan(gates, opts)
	if cannotHold(err) {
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
	if err = dropin.Apply(changes); err == nil {
		for _, change := range changes {
			r.change(string(change.Action), change.Path, change.Unit)
			fmt.Fprintf(r.stdout, "%sd %s\n", change.Action, change.Path)
		}
	}
	if opts.Root != "" {
		return err
	}
	// Also with no change: an earlier run may have been cut short before this.
	ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
	defer cancel()
	if reloadErr := systemd.NewManager().Reload(ctx); reloadErr != nil && !errors.Is(reloadErr, systemd.ErrNoSystemd) {
		err = errors.Join(err, fmt.Errorf("run systemctl daemon-reload, which failed here: %w", reloadErr))
	}
	return err
}
