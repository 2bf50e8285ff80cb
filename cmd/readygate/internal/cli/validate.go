package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cloudinit"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/units/install"
)

func validateCommand(a *app, flags *pflag.FlagSet) command {
	a.defineRoot(flags)
	userData := flags.StringArray("cloud-init", nil, "also look at the waits in this user-data `FILE`")
	strict := flags.Bool("strict", false, "exit 2 for warnings too")
	flags.BoolVar(&a.asJSON, "json", false, "print the errors, the warnings and what a sync would change as JSON")
	a.defineBinary(flags)
	return command{
		args:    "[FILE...] [FLAGS]",
		summary: "Find config errors and deadlocks",
		details: `Runs no check. Errors and deadlocks exit 2; what only hides or delays a failure is
a warning. A FILE that begins as cloud-init's user-data does is read as that.
Another FILE is a config that is to replace the node's.`,
		examples: `readygate validate
readygate validate --root /mnt/image --cloud-init user-data`,
		run: func(args []string) (err error) {
			live, hasConfig := a.paths.Config, flags.Changed("config") // an argument comes before READYGATE_CONFIG
			for _, path := range args {
				if isUserData(path) {
					*userData = append(*userData, path)
					continue
				}
				if hasConfig {
					return usagef("%s would be a second config; if it is user-data, give it with --cloud-init", option.Quote(path))
				}
				hasConfig, a.configGiven = true, true
				if a.paths.Config, err = filepath.Abs(path); err != nil {
					return err
				}
			}
			r := a.newReport()
			return r.finish(r.validate(live, *userData, *strict))
		},
	}
}

func isUserData(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	head, _ := readStart(path, 4096) // what cannot be read is reported as the config
	return cloudinit.Recognizes(head)
}

// validate judges r.paths.Config, which may be a copy of live, the config that the node runs on.
func (r *report) validate(live string, userData []string, strict bool) error {
	base, err := r.loadUnderRoot()
	if err != nil && len(userData) > 0 && !r.configGiven && !r.root.has(live) && !r.root.has(filepath.Dir(live)+"/conf.d") {
		base = &config.Config{} // user-data is often checked far from any node
	} else if err != nil {
		return badConfig(err)
	}
	cfg, findings, err := validate.Config(base, userData, validate.Options{Root: string(r.root), Usage: checkUsage, Drift: true})
	if refused := r.add(findings...); err != nil {
		return badConfig(err)
	} else if refused != nil {
		return refused
	}
	if base.Path != "" {
		if err := r.compareHolds(base, live); err != nil {
			return err
		}
	}
	if strict && len(r.Warnings) > 0 {
		return usagef("%d warning(s), and --strict", len(r.Warnings))
	}
	for _, g := range cfg.Gates { // as they were understood
		r.tell("%s: %s", g.Name, gateSettings(g))
		for _, check := range g.Checks {
			r.tell("  %s%s", gate.OneLine(string(check.ID)), checkRole(check.Advisory, check.StartOnly))
		}
	}
	if r.asJSON {
		return nil
	}
	return r.printf("valid: %d gate(s), %d warning(s)\n", len(cfg.Gates), len(r.Warnings))
}

// compareHolds notes what a sync would change. For the node's own config, that is a warning.
func (r *report) compareHolds(cfg *config.Config, live string) error {
	installed := cfg.Path
	isCopy := !sameFile(cfg.Path, live) && !sameFile(cfg.Path, string(r.root)+live)
	if isCopy {
		installed = string(r.root) + live
	}
	opts, err := r.dropinOptions(installed)
	var changes []install.Change
	var podErr error
	if err == nil {
		changes, podErr, err = r.planHolds(cfg, opts)
	}
	if cannotHold(err) {
		return badConfig(err)
	} else if err != nil {
		r.warn("cannot compare the drop-ins with the config: %v", err)
	}
	if podErr != nil { // like a unit that is not installed, a runtime without NRI may yet be mended
		r.warn("units sync would fail: %v", podErr)
	}
	for _, c := range changes {
		if r.change(c); !isCopy {
			r.note(validate.Finding{Severity: validate.Warning, At: gate.Position{File: c.Path}, Message: describeChange(c) + "; run: readygate units sync"})
		}
	}
	return nil
}

func describeChange(c install.Change) string {
	if c.Unit == "" {
		return "pods are not held as the config says"
	}
	return map[install.Action]string{
		install.Create: "the drop-in is missing, so nothing holds ",
		install.Update: "the drop-in has drifted from the config for ",
		install.Remove: "the drop-in is stale: no gate holds ",
	}[c.Action] + string(c.Unit)
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(first, second)
}

func gateSettings(g gate.Gate) string {
	text := "timeout " + option.Duration(cmp.Or(g.Timeout, gate.DefaultTimeout)).String()
	if g.Timeout == gate.Never {
		text = "timeout never"
	}
	if g.StableFor > 0 {
		text += "; stable for " + option.Duration(g.StableFor).String()
	}
	text += clause("needs ", g.Needs...) + holdsClause(g.Holds, g.Observe)
	text += clause("", gate.OneLine(g.Absent)) + clause("provided by ", g.ProvidedBy)
	if t := g.Turn; t != nil {
		text += fmt.Sprintf("; turns on lock %s until %s opens, at most %s", t.Lock, t.Until, option.Duration(t.MaxTurn))
	}
	return text
}
