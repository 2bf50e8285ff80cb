package probes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/safefile"
	"readygate/probes/internal/volume"
)

// Mount passes when that very path is a mount point of the wanted file system.
type Mount struct {
	Path     option.Path `key:"path" doc:"The mount point."`
	Label    string      `key:"label" doc:"The file system's label."`
	UUID     string      `key:"uuid" doc:"The file system's UUID."`
	FSType   option.List `key:"fstype" doc:"Its type, or any of several, such as ext4."`
	Writable bool        `key:"writable" doc:"It must not be read-only."`
	MinFree  Room        `key:"min_free" doc:"The space that must be free, as a size or a percentage."`
}

// Room is an amount of free space: a size such as 10GiB, or a share such as 15%.
type Room struct {
	Bytes   option.Size
	Percent float64
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Room) UnmarshalText(text []byte) error {
	*r = Room{}
	number, isPercent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	if !isPercent {
		if n, err := strconv.ParseFloat(number, 64); err == nil && n > 0 && n <= 100 {
			return fmt.Errorf("%s has no unit: write %[2]s%% or %[2]sGiB", option.Quote(number), number)
		}
		return r.Bytes.UnmarshalText(text)
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
		return fmt.Errorf("%s is not a percentage from 0%% to 100%%", option.Quote(string(text)))
	}
	r.Percent = percent
	return nil
}

// Validate implements option.Spec.
func (m *Mount) Validate() error {
	if m.Path == "" {
		return option.Errorf("path", "a mount check needs a path")
	}
	// As copied from fstab or from blkid's output.
	m.Label = strings.Trim(strings.TrimPrefix(m.Label, "LABEL="), `"`)
	m.UUID = strings.Trim(strings.TrimPrefix(m.UUID, "UUID="), `"`)
	if strings.Trim(strings.ToLower(m.UUID), "0123456789abcdef-") != "" {
		return option.Errorf("uuid", "%s is not a file system's UUID, as blkid shows it", option.Quote(m.UUID))
	}
	return nil
}

func (m *Mount) scope() Scope { return Scope{Mount: string(m.Path)} }

// Hints implements gate.Hinter.
func (m *Mount) Hints() gate.Hints {
	hints := gate.Hints{Mounts: true}
	if m.Label != "" {
		hints.Paths = append(hints.Paths, volume.LabelLinks+"/*")
	}
	if m.UUID != "" {
		hints.Paths = append(hints.Paths, volume.UUIDLinks+"/*")
	}
	return hints
}

// Check implements gate.Probe.
func (m *Mount) Check(ctx context.Context) error {
	gate.Doing(ctx, "looking at the mount point "+string(m.Path))
	v, err := volume.Open(string(m.Path))
	if err != nil {
		return err
	}
	defer v.Close()
	source := gate.OneLine(v.Source)
	switch {
	case !v.IsMountPoint:
		return fmt.Errorf("%s is not a mount point: it is part of %s (%s, %s)", m.Path, gate.OneLine(v.Mountpoint), source, v.FSType)
	case v.FSType == "autofs":
		return fmt.Errorf("%s is an automount point with nothing mounted on it", m.Path)
	case len(m.FSType) > 0 && !slices.ContainsFunc(m.FSType, func(want string) bool { return isFSType(v.FSType, want) }):
		return fmt.Errorf("%s is %s (%s), want %s", m.Path, v.FSType, source, strings.Join(m.FSType, " or "))
	}
	if m.Label != "" {
		found, err := v.Label(ctx)
		if err != nil || found != m.Label {
			return m.wrongVolume(source, "label", found, m.Label, err)
		}
	}
	if m.UUID != "" {
		found, err := v.UUID(ctx)
		if err != nil || !strings.EqualFold(found, m.UUID) {
			return m.wrongVolume(source, "UUID", found, m.UUID, err)
		}
	}
	st, err := v.Statfs()
	if err != nil {
		return fmt.Errorf("%s is mounted but does not answer: %w", m.Path, err)
	}
	if m.Writable {
		// After an error, ext4 may refuse writes and still call itself rw.
		options := strings.Split(v.VFSOptions, ",")
		if st.Flags&unix.ST_RDONLY != 0 || slices.Contains(options, "emergency_ro") || slices.Contains(options, "shutdown") {
			return fmt.Errorf("%s (%s) is read-only, want it writable", m.Path, source)
		}
	}
	return m.checkRoom(st)
}

// isFSType lets nfs stand for nfs4 too, as it does in fstab.
func isFSType(found, want string) bool {
	return strings.EqualFold(found, want) || found == "nfs4" && strings.EqualFold(want, "nfs")
}

func (m *Mount) wrongVolume(source, what, found, want string, err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("cannot tell the %s of %s (%s) as uid %d", what, m.Path, source, os.Geteuid())
	case err != nil:
		return fmt.Errorf("cannot tell the %s of %s (%s): %w", what, m.Path, source, err)
	case found == "":
		return fmt.Errorf("%s (%s) has no %s, want %q", m.Path, source, what, want)
	}
	return fmt.Errorf("%s (%s) has the %s %q, want %q", m.Path, source, what, found, want)
}

// checkRoom counts as df does: blocks reserved for root are neither free nor used.
func (m *Mount) checkRoom(st unix.Statfs_t) error {
	if m.MinFree == (Room{}) {
		return nil
	}
	free := st.Bavail * uint64(st.Frsize)
	percent := 100 * float64(st.Bavail) / float64(max(1, st.Blocks-st.Bfree+st.Bavail))
	switch {
	case free < uint64(m.MinFree.Bytes):
		return fmt.Errorf("%s has %s free, want at least %s", m.Path, safefile.Size(free), safefile.Size(uint64(m.MinFree.Bytes)))
	case percent < m.MinFree.Percent:
		return fmt.Errorf("%s has %d%% free (%s), want at least %g%%", m.Path, int(percent), safefile.Size(free), m.MinFree.Percent)
	case st.Files > 0 && st.Ffree == 0:
		return fmt.Errorf("%s has %s free but no free inodes", m.Path, safefile.Size(free))
	}
	return nil
}
