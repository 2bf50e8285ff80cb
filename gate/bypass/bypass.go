// Package bypass keeps the gates that root has declared open for a while.
//
// Each bypass is a file in the runtime directory, so it needs neither the
// daemon nor the config. It names its boot and ends on the monotonic clock, so
// neither a reboot nor a step of the wall clock can prolong it.
package bypass

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/disk"
)

const (
	formatVersion = 1
	suffix        = ".json"
)

// A Bypass treats one gate as open.
type Bypass struct {
	Version int           `json:"version"`
	ID      gate.EventID  `json:"id"` // of the event that set it
	Gate    gate.Name     `json:"gate"`
	Reason  string        `json:"reason"`
	Boot    gate.BootID   `json:"boot"`
	Ends    time.Duration `json:"ends_uptime_ns"`
}

// Left returns how much longer it holds.
func (b Bypass) Left() time.Duration { return b.Ends - boot.Uptime() }

// Ended returns the unstamped event of its end. Whoever notices the end makes the same one.
func (b Bypass) Ended(how string) gate.Event {
	return gate.Event{ID: "end-" + b.ID, Type: gate.BypassEnded, Ref: b.ID, Gates: []gate.Name{b.Gate}, Message: how}
}

// A Dir holds the bypasses.
type Dir string

// In returns the bypasses of a runtime directory.
func In(runtimeDir string) Dir { return Dir(filepath.Join(runtimeDir, "bypass")) }

func (d Dir) path(name gate.Name) string { return filepath.Join(string(d), string(name)+suffix) }

// Set bypasses a gate, whose name must be valid, in place of any earlier bypass of it.
func (d Dir) Set(name gate.Name, length time.Duration, reason string) (Bypass, error) {
	b := Bypass{
		Version: formatVersion, ID: gate.NewEventID(), Gate: name, Reason: gate.OneLine(reason),
		Boot: boot.ID(), Ends: boot.Uptime() + length,
	}
	return b, disk.WriteJSON(d.path(name), b, 0o644)
}

// Clear ends a gate's bypass.
func (d Dir) Clear(name gate.Name) error { return os.Remove(d.path(name)) }

// List returns this boot's bypasses. A file that cannot be read, or is not root's, is none.
func (d Dir) List() (active, expired []Bypass) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), suffix)
		if !ok || !isRootsAlone(entry) {
			continue
		}
		switch b, err := disk.ReadJSON[Bypass](d.path(gate.Name(name))); {
		case err != nil || b.Version != formatVersion || b.Boot != boot.ID() || string(b.Gate) != name:
		case b.Left() > 0:
			active = append(active, b)
		default:
			expired = append(expired, b)
		}
	}
	return active, expired
}

func isRootsAlone(entry os.DirEntry) bool {
	info, err := entry.Info()
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Uid == 0 && info.Mode().IsRegular() && info.Mode().Perm()&0o022 == 0
}
