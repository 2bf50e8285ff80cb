package wait

import (
	"context"
	"fmt"
	"time"

	"readygate/gate"
	"readygate/units/notify"
	"readygate/units/systemd"
)

const (
	// A wait asks systemd for more time in small steps, so that one that is
	// itself stuck still meets the start timeout.
	extendEvery = 10 * time.Second
	// ExtendBy is the length of each step.
	ExtendBy = 90 * time.Second
	// systemdTimeout bounds a wait's question to systemd.
	systemdTimeout = time.Second
)

// ExtendStart keeps systemd's start timeout from ending the wait, until ctx ends.
func ExtendStart(ctx context.Context) {
	for notify.Allowed() {
		if notify.Send(notify.Extend(ExtendBy)); !gate.Sleep(ctx, extendEvery) {
			return
		}
	}
}

// WarnOfStartTimeout says so if systemd will kill a wait of unit before its own timeout.
func WarnOfStartTimeout(unit gate.Unit, timeout time.Duration, say func(string)) {
	if notify.Allowed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	limit, err := systemd.NewManager().StartTimeout(ctx, unit)
	if err == nil && (limit == gate.Never || limit > timeout) {
		return
	}
	when := "at its start timeout"
	if err == nil {
		when = "after TimeoutStartSec=" + gate.FormatDuration(limit)
	}
	say(fmt.Sprintf("warning: systemd will end this wait %s, because %s does not let it ask for more time; "+
		"set NotifyAccess=exec there, or name the unit in holds: and run readygate units sync", when, unit))
}
