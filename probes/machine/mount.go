package machine

import (
	"cmp"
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
	"readygate/probes/files"
)

// Mount passes when that very path is a mount point of the wanted file system.
type Mount struct {
	Path     option.Path `key:"path" required:"/var/lib/etcd" doc:"The mount point."`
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

// Validate implements option.Validator.
func (m *Mount) Validate() error {
	// As copied from fstab or from blkid's output.
	m.Label = strings.Trim(strings.TrimPrefix(m.Label, "LABEL="), `"`)
	m.UUID = strings.Trim(strings.TrimPrefix(m.UUID, "UUID="), `"`)
	if strings.Trim(strings.ToLower(m.UUID), "0123456789abcdef-") != "" {
		return option.Errorf("uuid", "%s is not a file system's UUID, as blkid shows it", option.Quote(m.UUID))
	}
	return nil
}

// Describe implements gate.Describer.
func (m *Mount) Describe() gate.Traits {
	hints := gate.Hints{Mounts: true}
	if m.Label != "" {
		hints.Paths = append(hints.Paths, label.links+"/*")
	}
	if m.UUID != "" {
		hints.Paths = append(hints.Paths, uuid.links+"/*")
	}
	return gate.Traits{Scope: gate.Scope{Mount: string(m.Path)}, Hints: hints}
}

// Check implements gate.Probe.
func (m *Mount) Check(ctx context.Context) error {
	gate.Doing(ctx, "looking at the mount point "+string(m.Path))
	// O_DIRECTORY also sets off an automount.
	fd, err := unix.Open(string(m.Path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOTDIR) {
		fd, err = unix.Open(string(m.Path), unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return files.Explain(string(m.Path), err)
	}
	defer func() { _ = unix.Close(fd) }()
	v, err := volumeOf(fd)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is a mount point: %w", m.Path, err)
	}
	source := gate.OneLine(v.Source)
	switch {
	case !v.isMountPoint:
		return fmt.Errorf("%s is not a mount point: it is part of %s (%s, %s)", m.Path, gate.OneLine(v.Mountpoint), source, v.FSType)
	case v.FSType == "autofs":
		return fmt.Errorf("%s is an automount point with nothing mounted on it", m.Path)
	case len(m.FSType) > 0 && !slices.ContainsFunc(m.FSType, func(want string) bool { return isFSType(v.FSType, want) }):
		return fmt.Errorf("%s is %s (%s), want %s", m.Path, v.FSType, source, strings.Join(m.FSType, " or "))
	}
	if err := cmp.Or(m.checkTag(ctx, v, label, m.Label), m.checkTag(ctx, v, uuid, m.UUID)); err != nil {
		return err
	}
	var st unix.Statfs_t
	if err := unix.Fstatfs(fd, &st); err != nil {
		return fmt.Errorf("%s is mounted but does not answer: %w", m.Path, err)
	}
	// After an error, ext4 may refuse writes and still call itself rw.
	options := strings.Split(v.VFSOptions, ",")
	if m.Writable && (st.Flags&unix.ST_RDONLY != 0 || slices.Contains(options, "emergency_ro") || slices.Contains(options, "shutdown")) {
		return fmt.Errorf("%s (%s) is read-only, want it writable", m.Path, source)
	}
	return m.checkRoom(st)
}

// isFSType lets nfs stand for nfs4 too, as it does in fstab.
func isFSType(found, want string) bool {
	return strings.EqualFold(found, want) || found == "nfs4" && strings.EqualFold(want, "nfs")
}

func (m *Mount) checkTag(ctx context.Context, v *volume, t tag, want string) error {
	if want == "" {
		return nil
	}
	subject := fmt.Sprintf("%s (%s)", m.Path, gate.OneLine(v.Source))
	switch found, err := v.read(ctx, t); {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("cannot tell the %s of %s as uid %d", t.name, subject, os.Geteuid())
	case err != nil:
		return fmt.Errorf("cannot tell the %s of %s: %w", t.name, subject, err)
	case found == want, t == uuid && strings.EqualFold(found, want):
		return nil
	case found == "":
		return fmt.Errorf("%s has no %s, want %q", subject, t.name, want)
	default:
		return fmt.Errorf("%s has the %s %q, want %q", subject, t.name, found, want)
	}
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
		return fmt.Errorf("%s has %s free, want at least %s", m.Path, files.Size(free), files.Size(uint64(m.MinFree.Bytes)))
	case percent < m.MinFree.Percent:
		return fmt.Errorf("%s has %d%% free (%s), want at least %g%%", m.Path, int(percent), files.Size(free), m.MinFree.Percent)
	case st.Files > 0 && st.Ffree == 0:
		return fmt.Errorf("%s has %s free but no free inodes", m.Path, files.Size(free))
	}
	return nil
}
