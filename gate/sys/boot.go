package sys

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

// softReboots is where readygate.socket notes how often systemd has restarted
// all of userspace, which leaves the kernel's id and /run as they were.
const softReboots = "/run/readygate-soft-reboots"

// BootID returns the id of this boot, or "unknown" where /proc is hidden.
var BootID = sync.OnceValue(func() gate.BootID {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "unknown"
	}
	// Without the dashes, as journalctl --list-boots writes it.
	id := strings.ReplaceAll(strings.TrimSpace(string(text)), "-", "")
	text, _ = os.ReadFile(softReboots) // no file, no soft reboot
	if count, _ := strconv.Atoi(strings.TrimSpace(string(text))); count > 0 {
		id += "." + strconv.Itoa(count)
	}
	return gate.BootID(id)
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
	event.Time, event.Boot, event.Uptime = time.Now().UTC(), BootID(), Uptime()
	return event
}
