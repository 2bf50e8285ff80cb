// Package boot identifies the running boot and tells the time within it.
package boot

import (
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

// ID returns the kernel's id of this boot, or "unknown" where /proc is hidden.
var ID = sync.OnceValue(func() gate.BootID {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "unknown"
	}
	// Without the dashes, as journalctl --list-boots writes it.
	return gate.BootID(strings.ReplaceAll(strings.TrimSpace(string(text)), "-", ""))
})

// Uptime returns the monotonic clock, which all processes of a boot share.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return time.Duration(now.Nano())
}

// Stamp returns event as having happened now, with an id if it has none.
func Stamp(event gate.Event) gate.Event {
	if event.ID == "" {
		event.ID = gate.NewEventID()
	}
	event.Time, event.Boot, event.Uptime = time.Now().UTC(), ID(), Uptime()
	return event
}
