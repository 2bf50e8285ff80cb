package validate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
	"readygate/units/unitfile"
)

// A heldUnit is a unit with a wait, and what that waits for.
type heldUnit struct {
	*boot
	hold
	needs []need
}

// checkSettings looks for the settings of a unit that defeat its wait.
func checkSettings(b *boot, h hold) {
	u := heldUnit{b, h, b.awaited(nil, h.gates...)}
	u.checkSwitches()
	u.checkHiddenPaths()
	u.checkStartLimit()
	if h.key == "ExecStartPre" {
		u.checkEarlierLines()
		u.checkEarlierSettings()
	}
}

func (u heldUnit) defeats(s unitfile.Setting, harm, advice string) {
	u.warn(u.onHost(s.Source), fmt.Sprintf("%s= of %s defeats its wait: %s", s.Key, u.name, harm), advice)
}

func (u heldUnit) awaits(test func(need) bool) bool { return slices.ContainsFunc(u.needs, test) }

// checkSwitches looks at the settings under which the wait sees another node, or a refused unit stays down.
func (u heldUnit) checkSwitches() {
	isOn := func(section, key string) (unitfile.Setting, bool) {
		s, set := u.unit.Last(section, key)
		return s, set && u.unit.Bool(section, key, true)
	}
	for _, key := range []string{"PrivateNetwork", "NetworkNamespacePath"} {
		if s, on := isOn("Service", key); on && u.awaits(func(n need) bool { return n.Network }) {
			u.defeats(s, "the wait runs in the unit's network namespace, so without the daemon its network checks cannot pass",
				"remove the setting, or hold the unit only for checks that need no network")
		}
	}
	for _, key := range []string{"RootDirectory", "RootImage"} {
		if s, on := isOn("Service", key); on && (key == "RootImage" || !u.unit.Bool("Service", "RootDirectoryStartOnly", false)) {
			u.defeats(s, "the wait may run inside that root, which has neither readygate nor its socket, and paths mean other files there",
				"hold a separate unit that this one has in Requires= and After=, or use RootDirectory= with RootDirectoryStartOnly=yes")
		}
	}
	if s, on := isOn("Service", "DynamicUser"); on && len(u.unit.List("Service", "LoadCredential")) == 0 && u.awaits(func(n need) bool { return n.ForService }) {
		if !u.HasUser(u.unit.Value("Service", "User")) {
			u.defeats(s, "the user is in no /etc/passwd, so readable_by and owner never pass for it, and without them the gate opens on files that it cannot read",
				"give the unit a static User=")
		}
	}
	if s, on := isOn("Unit", "RefuseManualStart"); on && u.timeout != gate.Never {
		u.defeats(s, "after a timeout, systemd refuses the late start", "remove the setting, or give the gate timeout: never")
	}
	for _, key := range []string{"JobTimeoutSec", "JobRunningTimeoutSec"} {
		s, _ := u.unit.Last("Unit", key)
		if limit, err := option.ParseDuration(s.Value); err == nil && limit > 0 && limit <= u.timeout {
			u.defeats(s, fmt.Sprintf("systemd fails the start's job after %s, and the units that failed with it get no late start", option.Duration(limit)),
				"remove the setting, or make it longer than the gate's timeout")
		}
	}
}

// checkHiddenPaths looks at TemporaryFileSystem=, from which not even a "+" exempts a command.
func (u heldUnit) checkHiddenPaths() {
	settings := u.unit.List("Service", "TemporaryFileSystem")
	if len(settings) == 0 {
		return
	}
	type use struct{ file, harm string }
	var uses []use
	for _, file := range []string{"/usr/bin/readygate", "/usr/local/bin/readygate", "/opt/bin/readygate"} {
		if u.Exists(file) {
			uses = append(uses, use{file, "the unit cannot start"})
		}
	}
	uses = append(uses, use{host.Defaults().RuntimeDir, "the wait reaches no daemon, and sees no bypass"}, use{configDir(), "without the daemon the wait has at best the last good config"})
	for _, n := range u.needs {
		for _, file := range append(n.paths(), n.DataDir) {
			uses = append(uses, use{file, "without the daemon the gate cannot open"})
		}
	}
	for _, s := range slices.Concat(u.unit.List("Service", "BindPaths"), u.unit.List("Service", "BindReadOnlyPaths")) {
		for _, word := range u.unit.Words(s) {
			if parts := strings.Split(strings.TrimPrefix(word, "-"), ":"); len(parts) == 1 || parts[0] == parts[1] {
				uses = slices.DeleteFunc(uses, func(n use) bool { return within(n.file, parts[0]) })
			}
		}
	}
	for _, s := range settings {
		for _, word := range u.unit.Words(s) {
			dir, _, _ := strings.Cut(word, ":")
			if i := slices.IndexFunc(uses, func(n use) bool { return n.file != "" && within(n.file, dir) }); i >= 0 {
				u.defeats(s, fmt.Sprintf("it hides %s, so %s", uses[i].file, uses[i].harm), "add that to its BindPaths=, or remove the setting")
			}
		}
	}
}

// checkStartLimit reports a socket whose pending connection starts a refused service so often that systemd closes it.
func (u heldUnit) checkStartLimit() {
	socket := u.first(func(s *server) bool { return s.isSocket() && slices.Contains(s.needs, u.name) })
	burst, _ := strconv.Atoi(lastValue(u.unit.Settings, "5", "StartLimitBurst"))
	interval, err := option.ParseDuration(lastValue(u.unit.Settings, "10", "StartLimitIntervalSec", "StartLimitInterval"))
	if err != nil {
		interval = gate.Never // "infinity"
	}
	failsAtOnce := u.awaits(func(n need) bool {
		file, ok := n.check.Probe.(*files.File)
		return ok && file.FailIfExists != "" && slices.Contains(u.hold.gates, n.gate)
	})
	if socket != nil && burst > 0 && interval > 0 && (failsAtOnce || u.timeout != gate.Never && cmp.Or(u.timeout, gate.DefaultTimeout) <= interval/time.Duration(burst)) {
		u.warn(u.at, fmt.Sprintf("%s starts %s again after each refusal: %d within its start limit's interval close the socket, and no late start opens it again", socket.unit, u.name, burst),
			"give the gate a longer timeout and no fail_if_exists, or set StartLimitIntervalSec=0")
	}
}
