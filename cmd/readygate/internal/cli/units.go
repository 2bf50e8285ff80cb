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
			binary := defineBinary(flags)
			return func(a *app, args []string) error {
				switch {
				case len(args) != 1:
					return usagef(`units wants "sync" or "remove"`)
				case args[0] == "sync":
					return a.syncUnits(*root, *binary, *dryRun)
				case args[0] == "remove":
					return a.changeUnits(nil, dropin.Options{Root: string(*root)}, *dryRun)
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

func (a *app) syncUnits(root rootDir, binary string, dryRun bool) error {
	cfg, err := a.loadUnder(root)
	if err != nil {
		return err
	}
	if _, err := a.reportTraps(cfg, inspect.Options{Root: string(root)}); err != nil {
		a.exit(err)
		return usagef("no drop-in was changed")
	}
	opts, err := a.dropinOptions(root, cfg, binary)
	if err != nil {
		return err
	}
	if strings.Contains(opts.Binary, "/go-build") {
		return usagef("%s belongs to go run and will be gone at the next boot; install readygate, or give --binary", opts.Binary)
	}
	if !root.has(opts.Binary) {
		a.say("warning: %s%s does not exist yet; held units cannot start without it", root, opts.Binary)
	}
	if _, inside := root.inside(cfg.Path); !inside {
		a.say("warning: %s is outside %s; the drop-ins expect these gates in the node's own config", cfg.Path, root)
	}
	// The daemon first, so that no unit asks it for a gate that it does not know.
	if root == "" && !dryRun {
		if err := a.reloadDaemon(); err != nil {
			return err
		}
	}
	return a.changeUnits(cfg.Gates, opts, dryRun)
}

func (a *app) reloadDaemon() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*statusTimeout)
	defer cancel()
	err := a.daemon().Reload(ctx)
	switch {
	case err == nil:
	case api.HasCode(err, api.Forbidden):
		return err
	case errors.Is(err, api.ErrNoDaemon):
		a.say("warning: %v; held units will check for themselves, with no turns and no late start", err)
	default:
		a.say("warning: the daemon was not reloaded: %v", err)
	}
	return nil
}

// cannotHold reports whether a unit's own files rule out the hold, as opposed to our rights.
func cannotHold(err error) bool {
	return errors.Is(err, dropin.ErrCannotHold) && !errors.Is(err, fs.ErrPermission)
}

func (a *app) changeUnits(gates []gate.Gate, opts dropin.Options, dryRun bool) error {
	changes, err := dropin.Plan(gates, opts)
	if cannotHold(err) {
		return badConfig(err)
	} else if err != nil {
		return err
	}
	if len(changes) == 0 {
		fmt.Fprintln(a.stdout, "the drop-ins need no change")
	}
	if dryRun {
		for _, change := range changes {
			fmt.Fprintf(a.stdout, "would %s %s\n", change.Action, change.Path)
			for line := range strings.Lines(change.Content) {
				fmt.Fprintf(a.stdout, "    %s", line)
			}
		}
		return nil
	}
	if err = dropin.Apply(changes); err == nil {
		for _, change := range changes {
			fmt.Fprintf(a.stdout, "%sd %s\n", change.Action, change.Path)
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
