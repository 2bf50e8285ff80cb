package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/cmd/readygate/internal/inspect/cloudinit"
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
wait, files and endpoints that a held service names and its gates do not check,
and drop-ins that have drifted from the config are warnings.

A FILE that begins as cloud-init's user-data does, such as with "#cloud-config", is
read as that, with the config that it writes. Another FILE is a config that is to
replace the node's, so what a sync would change is no warning.`,
		examples: `readygate validate
readygate validate --root /mnt/image --cloud-init user-data`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			userData := flags.StringArray("cloud-init", nil, "also look at the waits in this user-data `FILE`")
			strict := flags.Bool("strict", false, "exit 2 for warnings too")
			asJSON := flags.Bool("json", false, "print the errors, the warnings and what a sync would change as JSON")
			binary := defineBinary(flags)
			return func(a *app, args []string) error {
				v := validation{report: a.newReport(*asJSON), root: *root, userData: *userData, binary: *binary, strict: *strict, live: a.paths.Config}
				if !flags.Changed("config") && slices.ContainsFunc(args, func(path string) bool { return !isUserData(path) }) {
					a.configGiven = false // an argument comes before READYGATE_CONFIG
				}
				for _, path := range args {
					if isUserData(path) {
						v.userData = append(v.userData, path)
					} else if err := a.takeAsConfig(path); err != nil {
						return err
					}
				}
				return v.finish(v.run())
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
	head, _ := io.ReadAll(io.LimitReader(file, 4096)) // what cannot be read is reported as the config
	return cloudinit.Recognizes(head)
}

func (a *app) takeAsConfig(path string) (err error) {
	if a.configGiven {
		return usagef("%s would be a second config; if it is user-data, give it with --cloud-init", option.Quote(path))
	}
	a.configGiven = true
	a.paths.Config, err = filepath.Abs(path)
	return err
}

// A validation is one run of validate.
type validation struct {
	*report
	root     rootDir
	userData []string
	binary   string
	strict   bool
	live     string // the config that the node runs on, of which paths.Config may be a copy
}

func (v validation) run() error {
	base, err := v.loadUnder(v.root)
	if err != nil && len(v.userData) > 0 && !v.configGiven && !v.root.has(v.paths.Config) && !v.root.has(filepath.Dir(v.paths.Config)+"/conf.d") {
		base, err = &config.Config{}, nil // user-data is often checked far from any node
	}
	if err != nil {
		return err
	}
	cfg, findings, err := inspect.Validate(base, v.userData, inspect.Options{Root: string(v.root), Usage: checkUsage, Drift: true})
	refused := v.add(findings...)
	if err != nil {
		return badConfig(err)
	} else if refused != nil {
		return refused
	}
	if base.Path != "" {
		if err := v.compareHolds(base); err != nil {
			return err
		}
	}
	if v.strict && len(v.Warnings) > 0 {
		return usagef("%d warning(s), and --strict", len(v.Warnings))
	}
	return writeSummary(v.stdout, cfg, len(v.Warnings))
}

// compareHolds notes what a sync would change. For the node's own config, that is a warning.
func (v validation) compareHolds(cfg *config.Config) error {
	installed := *cfg
	isCopy := !sameFile(cfg.Path, v.live) && !sameFile(cfg.Path, string(v.root)+v.live)
	if isCopy {
		installed.Path = string(v.root) + v.live
	}
	opts, err := v.dropinOptions(v.root, &installed, v.binary)
	var changes []dropin.Change
	if err == nil {
		changes, err = dropin.Plan(cfg.Gates, opts)
	}
	if cannotHold(err) {
		return badConfig(err)
	} else if err != nil {
		v.warn("cannot compare the drop-ins with the config: %v", err)
	}
	// Like a unit that is not installed, a runtime without NRI may yet be mended.
	pods, err := v.planPods(cfg.Gates, opts)
	if err != nil {
		v.warn("units sync would fail: %v", err)
	}
	for _, c := range slices.Concat(changes, pods) {
		if v.change(string(c.Action), c.Path, c.Unit); !isCopy {
			v.print(describeChange(c))
		}
	}
	return nil
}

func describeChange(c dropin.Change) inspect.Finding {
	f := inspect.Finding{Severity: inspect.Warning, At: gate.Position{File: c.Path}}
	switch {
	case c.Unit == "":
		f.Message = "pods are not held as the config says"
	case c.FormatOnly:
		f.Severity, f.Message = inspect.Note, fmt.Sprintf("the drop-in holds %s, but in an older format", c.Unit)
	case c.Action == dropin.Create:
		f.Message = "the drop-in is missing, so nothing holds " + string(c.Unit)
	case c.Action == dropin.Update:
		f.Message = "the drop-in has drifted from the config for " + string(c.Unit)
	default:
		f.Message = "the drop-in is stale: no gate holds " + string(c.Unit)
	}
	f.Message += "; run: readygate units sync"
	return f
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(first, second)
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
	if len(g.Holds) > 0 && g.Observe {
		text += "; only observes " + gate.Join(g.Holds, ", ")
	} else if len(g.Holds) > 0 {
		text += "; holds " + gate.Join(g.Holds, ", ")
	}
	if g.ProvidedBy != "" {
		text += "; provided by " + string(g.ProvidedBy)
	}
	if t := g.Turn; t != nil {
		text += fmt.Sprintf("; turns on lock %s until %s opens, at most %s", t.Lock, t.Until, option.Duration(t.MaxTurn))
	}
	return text
}
