package traps

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/gate/host"
	"readygate/gate/option"
	"readygate/probes"
	"readygate/units/unitfile"
)

func (f *finder) warnOfSetting(h hold, s unitfile.Setting, harm, advice string) {
	f.warn(f.onHost(s.Source), fmt.Sprintf("%s= of %s defeats its wait: %s", s.Key, h, harm), advice)
}

func (f *finder) checkSandbox(h hold, subjects func() []subject) {
	u := h.unit
	warn := func(key, harm, advice string) {
		s, _ := u.Last("Service", key)
		f.warnOfSetting(h, s, harm, advice)
	}
	var namespace string
	if u.Bool("Service", "PrivateNetwork", false) {
		namespace = "PrivateNetwork"
	} else if u.Value("Service", "NetworkNamespacePath") != "" {
		namespace = "NetworkNamespacePath"
	}
	if namespace != "" && slices.ContainsFunc(subjects(), func(s subject) bool { return s.Network }) {
		warn(namespace, "the wait runs in the unit's network namespace, so without the daemon its network checks cannot pass",
			"remove the setting, or hold the unit only for checks that need no network")
	}
	for _, key := range []string{"RootDirectory", "RootImage"} {
		if u.Value("Service", key) != "" && (key == "RootImage" || !u.Bool("Service", "RootDirectoryStartOnly", false)) {
			warn(key, "the wait may run inside that root, which has neither readygate nor its socket, and paths mean other files there",
				"hold a separate unit that this one has in Requires= and After=, or use RootDirectory= with RootDirectoryStartOnly=yes")
		}
	}
	readsFiles := func(s subject) bool { return s.ForService }
	if u.Bool("Service", "DynamicUser", false) && slices.ContainsFunc(subjects(), readsFiles) && !f.node.HasUser(u.Value("Service", "User")) && len(u.List("Service", "LoadCredential")) == 0 {
		warn("DynamicUser", "the user is in no /etc/passwd, so readable_by and owner never pass for it, and without them the gate opens on files that it cannot read",
			"give the unit a static User=")
	}
}

// checkHiddenPaths looks at TemporaryFileSystem=, from which not even a "+" exempts a command.
func (f *finder) checkHiddenPaths(h hold, subjects func() []subject) {
	for _, s := range h.unit.List("Service", "TemporaryFileSystem") {
		for _, word := range h.unit.Words(s) {
			dir, _, _ := strings.Cut(word, ":")
			hides := func(harm string, files ...string) bool {
				i := slices.IndexFunc(files, func(file string) bool { return survey.Within(file, path.Clean(dir)) && !survey.BindsBack(h.unit, file) })
				if i >= 0 {
					f.warnOfSetting(h, s, fmt.Sprintf("it hides %s, so %s", files[i], harm), "add that to its BindPaths=, or remove the setting")
				}
				return i >= 0
			}
			binaries := slices.DeleteFunc([]string{"/usr/bin/readygate", "/usr/local/bin/readygate", "/opt/bin/readygate"}, func(file string) bool { return !f.node.Exists(file) })
			if hides("the unit cannot start", binaries...) || hides("the wait reaches no daemon, and sees no bypass", host.Defaults().RuntimeDir) ||
				hides("without the daemon the wait has at best the last good config", configDir()) {
				continue
			}
			for _, sub := range subjects() {
				if hides("without the daemon the gate cannot open", slices.Concat(sub.Files, []string{sub.Mount, sub.DataDir})...) {
					break
				}
			}
		}
	}
}

// checkLateStart looks for the settings under which a refused unit, or what needs it, stays down.
func (f *finder) checkLateStart(h hold) {
	u, timeout := h.unit, h.timeout()
	if s, _ := u.Last("Unit", "RefuseManualStart"); u.Bool("Unit", s.Key, false) && timeout != gate.Never {
		f.warnOfSetting(h, s, "after a timeout, systemd refuses the late start", "remove the setting, or give the gate timeout: never")
	}
	if s, _ := u.Last("Unit", "CollectMode"); s.Value == "inactive-or-failed" && timeout != gate.Never {
		f.warnOfSetting(h, s, "systemd may forget the failure after a timeout, and then there is no late start", "remove the setting, or give the gate timeout: never")
	}
	for _, key := range []string{"JobTimeoutSec", "JobRunningTimeoutSec"} {
		s, _ := u.Last("Unit", key)
		if limit, err := option.ParseDuration(s.Value); err == nil && limit > 0 && limit <= timeout {
			f.warnOfSetting(h, s, fmt.Sprintf("systemd fails the start's job after %s, and the units that failed with it get no late start", option.Duration(limit)),
				"remove the setting, or make it longer than the gate's timeout")
		}
	}
}

// checkStartLimit reports a socket whose pending connection starts a refused service so often that systemd closes it.
func (f *finder) checkStartLimit(h hold) {
	socket := f.activators[h.name]
	if socket == "" {
		return
	}
	value := func(otherwise string, keys ...string) string {
		for _, s := range h.unit.Settings { // older units have them in [Service]
			if slices.Contains(keys, s.Key) {
				otherwise = cmp.Or(s.Value, otherwise)
			}
		}
		return otherwise
	}
	burst, _ := strconv.Atoi(value("5", "StartLimitBurst"))
	interval, err := option.ParseDuration(value("10", "StartLimitIntervalSec", "StartLimitInterval"))
	if err != nil {
		interval = gate.Never // "infinity"
	}
	shortest := cmp.Or(h.timeout(), gate.DefaultTimeout)
	for _, g := range h.gates {
		for _, check := range g.Checks {
			if file, ok := check.Probe.(*probes.File); ok && file.FailIfExists != "" {
				shortest = 0
			}
		}
	}
	if burst > 0 && interval > 0 && shortest != gate.Never && shortest <= interval/time.Duration(burst) {
		f.warn(h.at, fmt.Sprintf("%s starts %s again after each refusal: %d within its start limit's interval close the socket, and no late start opens it again", socket, h, burst),
			"give the gate a longer timeout and no fail_if_exists, or set StartLimitIntervalSec=0")
	}
}
