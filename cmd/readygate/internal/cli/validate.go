package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/units/dropin"
)

func validateCommand() command {
	return command{
		name: "validate", args: "[FILE...] [FLAGS]",
		summary: "Find config errors and deadlocks",
		details: `Reads the config, the systemd units and the static-pod manifests, and runs no
check. Errors and deadlocks exit 2. Swallowed failures, units that defeat their
wait, and drop-ins that have drifted from the config are warnings.

A FILE that begins with "#cloud-config" or "#!" is cloud-init user-data, and is
searched for waits whose failure would be lost. Another FILE is the config.`,
		examples: `readygate validate
readygate validate --root /mnt/image --cloud-init user-data`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			userData := flags.StringArray("cloud-init", nil, "also look at the waits in this user-data `FILE`")
			strict := flags.Bool("strict", false, "exit 2 for warnings too")
			binary := defineBinary(flags)
			return func(a *app, args []string) error {
				if !flags.Changed("config") && slices.ContainsFunc(args, func(path string) bool { return !isUserData(path) }) {
					a.configGiven = false // an argument comes before READYGATE_CONFIG
				}
				for _, path := range args {
					if isUserData(path) {
						*userData = append(*userData, path)
					} else if err := a.takeAsConfig(path); err != nil {
						return err
					}
				}
				return a.validate(*root, *userData, *binary, *strict)
			}
		},
	}
}

func isUserData(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64)) // what cannot be read is reported as the config
	head = bytes.TrimLeft(head, "\ufeff \r\n")
	return bytes.HasPrefix(head, []byte("#cloud-config")) || bytes.HasPrefix(head, []byte("#!")) || bytes.HasPrefix(head, []byte("## template: jinja"))
}

func (a *app) takeAsConfig(path string) (err error) {
	if a.configGiven {
		return usagef("%s would be a second config; if it is user-data, give it with --cloud-init", option.Quote(path))
	}
	a.configGiven = true
	a.paths.Config, err = filepath.Abs(path)
	return err
}

func (a *app) validate(root rootDir, userData []string, binary string, strict bool) error {
	cfg, err := a.loadUnder(root)
	if err != nil && len(userData) > 0 && !a.configGiven && !root.has(a.paths.Config) && !root.has(filepath.Dir(a.paths.Config)+"/conf.d") {
		cfg, err = &config.Config{}, nil // user-data is often checked far from any node
	}
	if err != nil {
		return err
	}
	warnings, err := a.reportTraps(cfg, inspect.Options{Root: string(root), CloudInit: userData})
	if err != nil {
		return err
	}
	if cfg.Path != "" {
		drifted, err := a.reportDrift(root, cfg, binary)
		if err != nil {
			return err
		}
		warnings += drifted
	}
	if strict && warnings > 0 {
		return usagef("%d warning(s), and --strict", warnings)
	}
	return writeSummary(a.stdout, cfg, warnings)
}

// reportTraps prints the findings, and fails if one is an error.
func (a *app) reportTraps(cfg *config.Config, opts inspect.Options) (warnings int, err error) {
	opts.Usage = checkUsage
	findings, err := inspect.Traps(cfg.Gates, opts)
	if err != nil {
		return 0, usagef("%v", err)
	}
	// Errors last, where the eye falls.
	for _, severity := range []inspect.Severity{inspect.Warning, inspect.Error} {
		for _, f := range findings {
			if f.Severity != severity {
				continue
			}
			label := "warning"
			if severity == inspect.Error {
				label, err = "error", exitWith(exitUsage)
			} else {
				warnings++
			}
			a.say("%s: %s: %s", f.At, label, f.Message)
			if f.Advice != "" {
				fmt.Fprintf(a.stderr, "  way out: %s\n", f.Advice)
			}
		}
	}
	return warnings, err
}

func (a *app) reportDrift(root rootDir, cfg *config.Config, binary string) (warnings int, err error) {
	opts, err := a.dropinOptions(root, cfg, binary)
	var changes []dropin.Change
	if err == nil {
		changes, err = dropin.Plan(cfg.Gates, opts)
	}
	if cannotHold(err) {
		return 0, badConfig(err)
	} else if err != nil {
		a.say("warning: cannot compare the drop-ins with the config: %v", err)
		return 1, nil
	}
	drift := map[dropin.Action]string{
		dropin.Create: "is missing, so nothing holds", dropin.Update: "has drifted from the config for", dropin.Remove: "is stale: no gate holds",
	}
	for _, change := range changes {
		a.say("%s: warning: the drop-in %s %s; run: readygate units sync", change.Path, drift[change.Action], change.Unit)
	}
	return len(changes), nil
}

// writeSummary shows how the config was understood.
func writeSummary(w io.Writer, cfg *config.Config, warnings int) error {
	out := bufio.NewWriter(w)
	for _, g := range cfg.Gates {
		fmt.Fprintf(out, "%s:%s\n", g.Name, gateSettings(g))
		for _, check := range g.Checks {
			fmt.Fprintf(out, "  %s%s\n", gate.OneLine(string(check.ID)), checkRole(check.Advisory, check.StartOnly))
		}
	}
	fmt.Fprintf(out, "valid: %d gate(s), %d warning(s)\n", len(cfg.Gates), warnings)
	return out.Flush()
}

func gateSettings(g gate.Gate) string {
	timeout := option.Duration(gate.DefaultTimeout).String()
	if g.Timeout == gate.Never {
		timeout = "never"
	} else if g.Timeout != 0 {
		timeout = option.Duration(g.Timeout).String()
	}
	text := " timeout " + timeout
	if g.StableFor > 0 {
		text += "; stable for " + option.Duration(g.StableFor).String()
	}
	if len(g.Needs) > 0 {
		text += "; needs " + gate.Join(g.Needs, ", ")
	}
	if len(g.Holds) > 0 {
		text += "; holds " + gate.Join(g.Holds, ", ")
	}
	if t := g.Turn; t != nil {
		text += fmt.Sprintf("; turns on lock %s until %s opens, at most %s", t.Lock, t.Until, option.Duration(t.MaxTurn))
	}
	return text
}
