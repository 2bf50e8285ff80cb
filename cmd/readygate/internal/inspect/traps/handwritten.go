package traps

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/unitfile"
)

func (f *finder) checkHandWritten(h hold) {
	if h.call == nil {
		return
	}
	// A unit's variables may come from a file that is not there yet.
	if !strings.ContainsAny(strings.Join(h.setting.Argv, " "), "$%") && f.checkUsage(h.at, h.String(), h.call) {
		return
	}
	f.checkNames(h.at, h.String(), h.call)
	f.checkLoss(h.String(), h)
	f.checkWrappedPod(h)
	if h.key == "ExecStart" && h.call.verb == "wait" && path.Base(h.setting.Argv[0]) == "readygate" {
		f.checkFollowers(h)
	}
	if h.unit == nil || h.call.has("once") || f.canExtend(h) {
		return
	}
	if limit := f.startTimeout(h.unit); limit != gate.Never && h.call.timeout >= limit {
		lasts := "has no timeout"
		if h.call.timeout != gate.Never {
			lasts = "may last " + option.Duration(h.call.timeout).String()
		}
		f.warn(h.at, fmt.Sprintf("%s %s, but systemd ends the start of %s after %s", h.call, lasts, h, option.Duration(limit)),
			"set NotifyAccess=exec (all, if a script runs the wait), so that the wait can extend the start timeout, or list the unit under the gate's holds")
	}
}

// checkLoss reports a hand-written wait whose failure does not stop who.
func (f *finder) checkLoss(who string, h hold) {
	switch {
	case h.setting.IgnoresFailure():
		f.warn(h.at, fmt.Sprintf("%s goes on after %s fails, because of the \"-\" in %s=-", who, h.call, h.key), "remove the \"-\"")
	case h.call.Fate.Lost():
		f.warn(h.at, fmt.Sprintf("%s goes on after %s fails: %s", who, h.call, lossOf(h.call.Fate)), "run the wait by itself, or end it with `|| exit`")
	case h.key == "ExecCondition":
		f.warn(h.at, fmt.Sprintf("ExecCondition= swallows the failure of %s: %s is skipped, and `systemctl start` exits 0", h.call, who), "use ExecStartPre=, or list the unit under the gate's holds")
	}
}

// checkFollowers looks at the services that are ordered after a unit which only waits.
func (f *finder) checkFollowers(h hold) {
	names := func(deps []unitfile.Dependency, unit gate.Unit) bool {
		return slices.ContainsFunc(deps, func(dep unitfile.Dependency) bool { return dep.Unit == unit })
	}
	for _, name := range f.followers[h.name] {
		switch u := f.node.Units[name]; {
		case u == nil || u.State != unitfile.Loaded || path.Ext(string(name)) != ".service":
		case !slices.Contains(h.blocks(), active(h.unit.Name)):
			f.warn(h.at, fmt.Sprintf("%s does not wait for %s: with Type=%s, %s counts as started when the wait begins", name, h.call, serviceType(h.unit), h),
				fmt.Sprintf("set Type=oneshot, or list %s under the gate's holds", name))
		case !names(u.Dependencies("Requires", "Requisite", "BindsTo"), h.unit.Name):
			f.warn(h.at, fmt.Sprintf("%s starts after %s fails: it is ordered after %s, but does not require it", name, h.call, h),
				fmt.Sprintf("add Requires=%s to it, or list it under the gate's holds", h))
		}
	}
}

// canExtend reports whether the start timeout leaves the wait alone.
func (f *finder) canExtend(h hold) bool {
	access, kind := h.unit.Value("Service", "NotifyAccess"), serviceType(h.unit)
	if access == "exec" || access == "all" || f.isHeld(h.name) {
		return true
	}
	return h.key == "ExecStart" && (strings.HasPrefix(kind, "notify") || access == "main" && kind != "forking" ||
		!slices.Contains(h.blocks(), active(h.unit.Name)))
}

func (f *finder) startTimeout(u *unitfile.Unit) time.Duration {
	value := "90"
	for _, file := range f.node.ManagerConfig() {
		text, _ := f.node.ReadFile(file) // a node need not have it
		for _, s := range unitfile.Parse(file, text) {
			if s.Key == "DefaultTimeoutStartSec" && s.Value != "" {
				value = s.Value
			}
		}
	}
	if serviceType(u) == "oneshot" {
		value = "infinity"
	}
	for _, s := range u.Settings {
		if s.Section == "Service" && (s.Key == "TimeoutStartSec" || s.Key == "TimeoutSec") && s.Value != "" {
			value = s.Value
		}
	}
	if limit, err := option.ParseDuration(value); err == nil && limit > 0 {
		return limit
	}
	return gate.Never
}
