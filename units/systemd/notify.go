package systemd

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"

	"readygate/gate"
	"readygate/gate/sys"
)

// sendTimeout keeps a systemd that does not read from holding up a wait.
const sendTimeout = 200 * time.Millisecond

// A Message is one assignment of sd_notify(3).
type Message string

// The messages without a value.
const (
	Ready     Message = daemon.SdNotifyReady
	Reloading Message = daemon.SdNotifyReloading
	Stopping  Message = daemon.SdNotifyStopping
	Alive     Message = daemon.SdNotifyWatchdog
)

// Status sets the line that systemctl status shows. An empty one clears it. Any user can read it.
func Status(text string) Message { return Message("STATUS=" + gate.OneLine(gate.Public(text))) }

// Extend asks for d more before the unit's start times out.
func Extend(d time.Duration) Message {
	return Message(fmt.Sprint("EXTEND_TIMEOUT_USEC=", d.Microseconds()))
}

// Listens reports whether systemd listens to this process.
func Listens() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Notify tells systemd, if it listens. Nothing depends on its hearing.
func Notify(messages ...Message) {
	if Listens() {
		_, _ = sys.Within(sendTimeout, "systemd", func() (bool, error) { return daemon.SdNotify(false, gate.Join(messages, "\n")+"\n") })
	}
}

// WatchdogInterval returns how often systemd wants to hear Alive, or 0.
func WatchdogInterval() time.Duration {
	interval, _ := daemon.SdWatchdogEnabled(false) // a malformed value is no watchdog
	return interval
}

// ActivatedListener returns the unix socket that systemd passed, if any.
func ActivatedListener() (*net.UnixListener, error) {
	listeners, err := activation.Listeners()
	if err != nil || len(listeners) == 0 {
		return nil, err
	}
	if listener, ok := listeners[0].(*net.UnixListener); ok && len(listeners) == 1 {
		return listener, nil
	}
	return nil, fmt.Errorf("systemd passed %d sockets, want one unix stream socket", len(listeners))
}

// InvocationOf returns systemd's id of the start of unit that this process
// descends from, or "". Every child of a unit inherits that unit's id, whichever
// unit it then speaks of.
func InvocationOf(unit gate.Unit) string {
	if enclosing := enclosingUnit(); enclosing != "" && enclosing != unit {
		return ""
	}
	return os.Getenv("INVOCATION_ID")
}

// OwnUnit returns the service of which this process is one of the Exec lines.
// A process further down, such as a step of cloud-init's script, has none: its
// failure is not the unit's, and must not get the unit started again.
func OwnUnit() gate.Unit {
	pid, stated := os.LookupEnv("SYSTEMD_EXEC_PID") // since systemd 248
	if os.Getenv("INVOCATION_ID") == "" || stated && pid != strconv.Itoa(os.Getpid()) || os.Getppid() != 1 {
		return ""
	}
	return enclosingUnit()
}

// enclosingUnit returns the service in whose cgroup this process is, or "".
func enclosingUnit() gate.Unit {
	cgroups, _ := os.ReadFile("/proc/self/cgroup") // without it there is no unit to name
	for line := range strings.Lines(string(cgroups)) {
		if strings.HasPrefix(line, "0::") || strings.Contains(line, ":name=systemd:") {
			line = strings.TrimSuffix(strings.TrimSpace(line), "/.control")
			if name := line[strings.LastIndexByte(line, '/')+1:]; strings.HasSuffix(name, ".service") {
				return gate.Unit(strings.TrimPrefix(name, "_")) // systemd's escape for names such as cpu.service
			}
		}
	}
	return ""
}
