package validate

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/sys"
	"readygate/units/unitfile"
)

// checkHandWritten looks at a wait that a unit or a manifest has of its own.
func checkHandWritten(b *boot, h hold) {
	// A unit's variables may come from a file that is not there yet.
	if !strings.ContainsAny(strings.Join(h.setting.Argv, " "), "$%") && checkUsage(b, h.call) {
		return
	}
	checkNames(b, h.call)
	checkLoss(b, h)
	if h.unit == nil {
		if s := b.serverOf(h.name); h.call.verb == "exec" && s.pod.Source.File == kubeadmDir+"manifests/"+string(s.role)+".yaml" {
			b.warn(h.at, fmt.Sprintf("%s is wrapped in `readygate exec`: kubeadm wants its command to be %s, so `kubeadm init` and `join` fail, and an upgrade drops the wait", h, s.role),
				fmt.Sprintf("take the wait out of the manifest, and list %s under the gate's holds", h.name))
		}
		return
	}
	if h.key == "ExecStart" && h.call.verb == "wait" && path.Base(h.setting.Argv[0]) == "readygate" {
		checkFollowers(b, h)
	}
	if limit := startTimeout(b, h); limit != gate.Never && h.timeout >= limit && !h.call.has("once") {
		lasts := "has no timeout"
		if h.timeout != gate.Never {
			lasts = "may last " + option.Duration(h.timeout).String()
		}
		b.warn(h.at, fmt.Sprintf("%s %s, but systemd ends the start of %s after %s", h.call, lasts, h, option.Duration(limit)),
			"set NotifyAccess=exec (all, if a script runs the wait), so that the wait can extend the start timeout, or list the unit under the gate's holds")
	}
}

// checkLoss reports a hand-written wait whose failure does not stop its unit.
func checkLoss(b *boot, h hold) {
	switch {
	case h.setting.IgnoresFailure():
		b.warn(h.at, fmt.Sprintf("%s goes on after %s fails, because of the \"-\" in %s=-", h.call.who, h.call, h.key), "remove the \"-\"")
	case h.call.Fate.Lost():
		b.warn(h.at, fmt.Sprintf("%s goes on after %s fails: %s", h.call.who, h.call, h.call.Fate), "run the wait by itself, or end it with `|| exit`")
	case h.key == "ExecCondition":
		b.warn(h.at, fmt.Sprintf("ExecCondition= swallows the failure of %s: %s is skipped, and `systemctl start` exits 0", h.call, h.call.who), "use ExecStartPre=, or list the unit under the gate's holds")
	}
}

// checkFollowers looks at the services that are ordered after a unit which only waits.
func checkFollowers(b *boot, h hold) {
	for _, u := range b.sorted {
		follows := slices.ContainsFunc(b.graph[active(u.Name)], func(e edge) bool { return e.to == active(h.name) && e.isOrder })
		switch {
		case !follows || u.State != unitfile.Loaded || path.Ext(string(u.Name)) != ".service":
		case !h.stops(active(h.name)):
			b.warn(h.at, fmt.Sprintf("%s does not wait for %s: with Type=%s, %s counts as started when the wait begins", u.Name, h.call, serviceType(h.unit), h),
				fmt.Sprintf("set Type=oneshot, or list %s under the gate's holds", u.Name))
		case !namesUnit(u.Dependencies("Requires", "Requisite", "BindsTo"), h.name):
			b.warn(h.at, fmt.Sprintf("%s starts after %s fails: it is ordered after %s, but does not require it", u.Name, h.call, h),
				fmt.Sprintf("add Requires=%s to it, or list it under the gate's holds", h))
		}
	}
}

// startTimeout returns when systemd ends a hand-written wait, which is never if the wait can extend the timeout.
func startTimeout(b *boot, h hold) time.Duration {
	access, kind := h.unit.Value("Service", "NotifyAccess"), serviceType(h.unit)
	mainMayNotify := strings.HasPrefix(kind, "notify") || access == "main" && kind != "forking"
	if access == "exec" || access == "all" || b.isHeld(h.name) || h.key == "ExecStart" && (mainMayNotify || !h.stops(active(h.name))) {
		return gate.Never
	}
	value := "infinity"
	if kind != "oneshot" {
		value = lastValue(managerSettings(b), "90", "DefaultTimeoutStartSec")
	}
	if limit, err := option.ParseDuration(lastValue(h.unit.Settings, value, "TimeoutStartSec", "TimeoutSec")); err == nil && limit > 0 {
		return limit
	}
	return gate.Never
}

// managerSettings returns systemd's own, in the order in which they apply. A node need not have any.
func managerSettings(b *boot) (settings []unitfile.Setting) {
	files := map[string]string{"": "/etc/systemd/system.conf"}
	for _, dir := range []string{"/usr/lib/systemd/system.conf.d/", "/etc/systemd/system.conf.d/"} {
		entries, _ := sys.ReadDir(b.Root, dir)
		for _, entry := range entries {
			files[entry.Name()] = dir + entry.Name()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if text, _ := b.ReadFile(files[name]); path.Ext(files[name]) == ".conf" {
			settings = append(settings, unitfile.Parse(files[name], text)...)
		}
	}
	return settings
}

// lastValue returns what the last of the keys is set to, in any section.
func lastValue(settings []unitfile.Setting, otherwise string, keys ...string) string {
	for _, s := range slices.Backward(settings) {
		if slices.Contains(keys, s.Key) && s.Value != "" {
			return s.Value
		}
	}
	return otherwise
}
