// Package bypass keeps the gates that root has declared open for a while.
//
// Each bypass is a file in the runtime directory, so it needs neither the
// daemon nor the config. It names its boot and ends on the monotonic clock, so
// neither a reboot nor a step of the wall clock can prolong it.
package bypass

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	formatVersion = 1
	suffix        = ".json"
)

// A Bypass treats one gate as open, or lets one unit or pod through all its gates.
type Bypass struct {
	Version int           `json:"version"`
	ID      gate.EventID  `json:"id"` // of the event that set it
	Gate    gate.Name     `json:"gate"`
	Unit    gate.Unit     `json:"unit,omitempty"` // in place of Gate
	Reason  string        `json:"reason"`
	Boot    gate.BootID   `json:"boot"`
	Ends    time.Duration `json:"ends_uptime_ns"`
}

// Left returns how much longer it holds.
func (b Bypass) Left() time.Duration { return b.Ends - sys.Uptime() }

// Name returns the gate, unit or pod that it is of.
func (b Bypass) Name() gate.Name { return cmp.Or(b.Gate, gate.Name(b.Unit)) }

// Event returns an unstamped event about it.
func (b Bypass) Event(id gate.EventID, what gate.EventType, message string) gate.Event {
	event := gate.Event{ID: id, Type: what, Unit: b.Unit, Message: message}
	if b.Gate != "" {
		event.Gates = []gate.Name{b.Gate}
	}
	return event
}

// Ended returns the event of its end. Whoever notices the end makes the same one.
func (b Bypass) Ended(how string) gate.Event {
	event := b.Event("end-"+b.ID, gate.BypassEnded, how)
	event.Ref = b.ID
	return event
}

// A Dir holds the bypasses.
type Dir string

// In returns the bypasses of a runtime directory.
func In(runtimeDir string) Dir { return Dir(filepath.Join(runtimeDir, "bypass")) }

func fileName(name gate.Name) string { return url.PathEscape(string(name)) + suffix }

// Set puts in force a bypass of b's Gate or Unit, in place of any earlier one.
func (d Dir) Set(b Bypass, length time.Duration) (Bypass, error) {
	b.Version, b.ID, b.Reason = formatVersion, gate.NewEventID(), gate.OneLine(b.Reason)
	b.Boot, b.Ends = sys.BootID(), sys.Uptime()+length
	return b, sys.WriteJSON(filepath.Join(string(d), fileName(b.Name())), b, 0o644)
}

// Clear ends a bypass.
func (d Dir) Clear(name gate.Name) error { return os.Remove(filepath.Join(string(d), fileName(name))) }

// List returns this boot's bypasses. A file that cannot be read, or is not root's, is none.
func (d Dir) List() (active, expired []Bypass) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), suffix) || !isRootsAlone(entry) {
			continue
		}
		switch b, err := sys.ReadJSON[Bypass](filepath.Join(string(d), entry.Name())); {
		case err != nil || b.Version != formatVersion || b.Boot != sys.BootID() || fileName(b.Name()) != entry.Name():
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
