package systemd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

// raisedName is the name of the drop-in under /run that raises TimeoutStartSec= while a unit waits.
//
// A daemon-reload makes systemd forget the extensions that a wait has asked
// for, and it then ends a start that is older than its timeout. That same
// reload is what reads the drop-in, so without one it has no effect.
const raisedName = "zz-readygate-wait.conf"

// IsRaise reports whether path is that of such a drop-in.
func IsRaise(path string) bool { return filepath.Base(path) == raisedName }

func raisedPath(unit gate.Unit) string {
	return filepath.Join("/run/systemd/system", string(unit)+".d", raisedName)
}

// RaiseTimeout gives a unit's start at least limit, which may be gate.Never.
func RaiseTimeout(unit gate.Unit, limit time.Duration) error {
	value := "infinity"
	if limit != gate.Never {
		value = fmt.Sprint(int64(limit/time.Second) + 1)
	}
	return sys.WriteFile(raisedPath(unit), []byte("# Stands only while the unit waits for its gates.\n[Service]\nTimeoutStartSec="+value+"\n"), 0o644)
}

// RemoveRaise removes what RaiseTimeout wrote, if it is there.
func RemoveRaise(unit gate.Unit) {
	if os.Remove(raisedPath(unit)) == nil {
		_ = os.Remove(filepath.Dir(raisedPath(unit))) // only if it is empty
	}
}

// Raised returns the units that have such a drop-in.
func Raised() (units []gate.Unit) {
	paths, _ := filepath.Glob(raisedPath("*")) // the pattern is valid
	for _, path := range paths {
		units = append(units, gate.Unit(strings.TrimSuffix(filepath.Base(filepath.Dir(path)), ".d")))
	}
	return units
}

// RestoreTimeout takes back what a wait has left of a raised start timeout: the file, if the wait was
// killed, and what a daemon-reload has made systemd load from it. It fails only if that takes a reload, which fails.
// A held unit's wait is in ExecStartPre=; another's may be in any line.
func (m *Manager) RestoreTimeout(ctx context.Context, unit gate.Unit, held bool) error {
	isLoaded := func(s state) bool {
		return slices.ContainsFunc(property[[]string](s.properties, "DropInPaths"), IsRaise)
	}
	waitIsOver := func(s state) bool { return s.active != activating || s.retrying() || held && s.sub == "start" }
	if s, err := m.state(ctx, unit); err != nil || !isLoaded(s) && !slices.Contains(Raised(), unit) {
		return nil
	}
	// Until then, the unit's own timeout would end a start that is older.
	if m.await(ctx, unit, waitIsOver) != nil {
		return nil
	}
	RemoveRaise(unit)
	if s, _ := m.state(ctx, unit); isLoaded(s) {
		return m.Reload(ctx)
	}
	return nil
}
