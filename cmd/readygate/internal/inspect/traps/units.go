package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/unitfile"
)

// checkHeldUnit looks for the settings of a unit that defeat its wait.
func (f *finder) checkHeldUnit(h hold) {
	if h.unit == nil {
		return
	}
	switch h.unit.State {
	case unitfile.NotFound:
		f.warn(h.at, fmt.Sprintf("gate %q holds %s, which is not installed", h.gates[0].Name, h), f.adviseOnMissing(h.unit.Name))
		return
	case unitfile.Masked:
		f.warn(h.at, fmt.Sprintf("gate %q holds %s, which is masked and cannot start", h.gates[0].Name, h), fmt.Sprintf("run `systemctl unmask %s`, or take it out of holds", h))
		return
	}
	var subjects []subject
	for _, g := range h.gates {
		for _, check := range f.checksOf(g) {
			subjects = append(subjects, f.subjectOf(check))
		}
	}
	f.checkSandbox(h, subjects)
	if h.key == "ExecStartPre" {
		f.checkEarlierLines(h, subjects)
		f.checkEarlierSettings(h, subjects)
	}
}

func (f *finder) adviseOnMissing(name gate.Unit) string {
	var installed []string
	for _, other := range f.node.UnitNames() {
		if f.node.Units[other].State == unitfile.Loaded && path.Ext(string(other)) == ".service" {
			installed = append(installed, strings.TrimSuffix(string(other), ".service"))
		}
	}
	short := strings.TrimSuffix(string(name), ".service")
	if slices.ContainsFunc(f.node.Pods, func(p *survey.Pod) bool { return p.Name == short }) {
		return "it is a static pod here, which only `readygate exec` in its manifest can hold"
	}
	if near, ok := option.Nearest(short, installed); ok {
		return fmt.Sprintf("did you mean %s.service? If not, install it before the next boot", near)
	}
	return "install it before the next boot, or correct the name"
}

func (f *finder) checkSandbox(h hold, subjects []subject) {
	u := h.unit
	warn := func(key, harm, advice string) {
		s, _ := u.Last("Service", key)
		f.warn(f.onHost(s.Source), fmt.Sprintf("%s= of %s defeats its wait: %s", key, h, harm), advice)
	}
	if slices.ContainsFunc(subjects, func(s subject) bool { return s.network }) {
		const harm = "the wait runs in the unit's network namespace, so without the daemon its network checks cannot pass"
		const advice = "remove the setting, or hold the unit only for checks that need no network"
		if u.Bool("Service", "PrivateNetwork", false) {
			warn("PrivateNetwork", harm, advice)
		} else if u.Value("Service", "NetworkNamespacePath") != "" {
			warn("NetworkNamespacePath", harm, advice)
		}
	}
	for _, key := range []string{"RootDirectory", "RootImage"} {
		if u.Value("Service", key) != "" && (key == "RootImage" || !u.Bool("Service", "RootDirectoryStartOnly", false)) {
			warn(key, "the wait may run inside that root, which has neither readygate nor its socket, and paths mean other files there",
				"hold a separate unit that this one has in Requires= and After=, or use RootDirectory= with RootDirectoryStartOnly=yes")
		}
	}
	readsFiles := slices.ContainsFunc(subjects, func(s subject) bool { return s.forService })
	if u.Bool("Service", "DynamicUser", false) && readsFiles && !f.node.HasUser(u.Value("Service", "User")) && len(u.List("Service", "LoadCredential")) == 0 {
		warn("DynamicUser", "the user is in no /etc/passwd, so readable_by and owner never pass for it, and without them the gate opens on files that it cannot read",
			"give the unit a static User=, or pass the files with LoadCredential=")
	}
}

// checkEarlierLines finds commands that use what the wait, which comes after them, is to wait for.
func (f *finder) checkEarlierLines(h hold, subjects []subject) {
	for _, key := range []string{"ExecCondition", "ExecStartPre"} {
		execs, _ := f.node.Execs(h.unit, key) // what systemd cannot read, it does not run
		for _, exec := range execs {
			if exec.Program() == "readygate" {
				if h.call == nil || slices.Equal(exec.Argv, h.call.Argv) {
					return // what follows is held
				}
				continue
			}
			if harm := harmOf(exec, subjects); harm != "" {
				f.warn(f.onHost(exec.Setting.Source), fmt.Sprintf("%s= of %s runs before its wait, and its %s %s", key, h, exec.Program(), harm),
					"remove the line or move it behind the wait; `repair: true` on a file check does what chown and chmod did")
			}
		}
	}
}

func harmOf(exec survey.Exec, subjects []subject) string {
	program, args := exec.Program(), exec.Argv[1:]
	canFail := !exec.Setting.IgnoresFailure() && !exec.Fate.Lost() && program != "mkdir" && program != "rm"
	for i, arg := range args {
		if _, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
			arg = value
		}
		provides := i == len(args)-1 && slices.Contains([]string{"cp", "mv", "ln", "install"}, program) ||
			i > 0 && slices.Contains([]string{"-o", "-out", "--out", "--output", "-keyout"}, args[i-1])
		for _, s := range subjects {
			isFile := slices.ContainsFunc(s.files, func(file string) bool { return matches(file, arg) || matches(arg, file) })
			switch {
			case isFile && program == "touch":
				return fmt.Sprintf("creates %s, so the gate may open on an empty file", arg)
			case s.mount != "" && program != "mount" && survey.Within(arg, s.mount) && (arg != s.mount || program != "mkdir"):
				return fmt.Sprintf("uses %s before the disk is mounted there", arg)
			case isFile && canFail && !provides:
				return fmt.Sprintf("uses %s: if that is late, the unit fails before it waits, with no record and no late release", arg)
			}
			if to, ok := survey.ParseEndpoint(arg, 0); ok && canFail && slices.Contains(s.endpoints, to) {
				return fmt.Sprintf("uses %s: if that is late, the unit fails before it waits, with no record and no late release", to)
			}
		}
	}
	return ""
}

// checkEarlierSettings finds files that systemd wants before it runs any command.
func (f *finder) checkEarlierSettings(h hold, subjects []subject) {
	for _, s := range slices.Concat(
		h.unit.List("Unit", "ConditionPathExists"), h.unit.List("Unit", "ConditionFileNotEmpty"),
		h.unit.List("Unit", "AssertPathExists"), h.unit.List("Unit", "AssertFileNotEmpty"),
		h.unit.List("Service", "EnvironmentFile"),
	) {
		file := h.unit.ExpandSpecifiers(s.Value)
		if slices.ContainsFunc(subjects, func(sub subject) bool {
			return slices.ContainsFunc(sub.files, func(checked string) bool { return matches(checked, file) })
		}) {
			advice := "remove the setting; the gate does its job"
			if s.Key == "EnvironmentFile" {
				advice = "write EnvironmentFile=-" + file + "; systemd reads it again after the wait"
			}
			f.warn(f.onHost(s.Source), fmt.Sprintf("%s= of %s is tested before its wait: if %s is late, the wait never runs", s.Key, h, file), advice)
		}
	}
}
