package node

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/moby/sys/mountinfo"

	"readygate/gate"
	"readygate/probes/files"
	"readygate/units/unitfile"
)

// A Mount is a file system that the node mounts.
type Mount struct {
	Path, Label, UUID string
	Options           []string
	Unit              gate.Unit
	Source            gate.Position
	// Manual means that nothing was found that mounts it at boot.
	Manual bool

	local bool // it is of a device or a directory, and not of a server
}

// Mounts returns what fstab and all the mount units declare.
func (n *Node) Mounts() []Mount {
	return n.mounts(n.tree.Matching(func(name gate.Unit) bool { return strings.HasSuffix(string(name), ".mount") }))
}

func (n *Node) mounts(units []gate.Unit) []Mount {
	text, _ := n.ReadFile("/etc/fstab") // a node need not have one
	mounts := parseFstab(text)
	for _, name := range units {
		u, err := n.tree.Load(name)
		if err != nil || u.State != unitfile.Loaded || !path.IsAbs(u.Value("Mount", "Where")) || u.Value("Unit", "SourcePath") == "/etc/fstab" {
			continue
		}
		n.Paths = append(n.Paths, u.Path)
		m := Mount{Path: path.Clean(u.Value("Mount", "Where")), Unit: name, Source: gate.Position{File: u.Path}, Manual: !n.Enabled(name)}
		m.identify(u.Value("Mount", "What"))
		// An administrator's unit wins over fstab, which wins over the rest.
		if strings.HasPrefix(u.Path, unitfile.AdminDir) {
			mounts = slices.Insert(mounts, 0, m)
		} else {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

func parseFstab(text []byte) (mounts []Mount) {
	for _, fields := range tableRows(text) {
		if len(fields) < 2 || !path.IsAbs(fields[1]) {
			continue
		}
		m := Mount{Path: path.Clean(unescape(fields[1])), Source: gate.Position{File: "/etc/fstab"}}
		if len(fields) > 3 {
			m.Options = strings.Split(fields[3], ",")
		}
		m.Unit, m.Manual = mountUnit(m.Path), slices.Contains(m.Options, "noauto")
		m.identify(fields[0])
		mounts = append(mounts, m)
	}
	return mounts
}

func (m *Mount) identify(device string) {
	if tag, value, ok := strings.Cut(device, "="); ok {
		device = "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.Trim(value, `"'`)
	}
	m.local = path.IsAbs(device) && !strings.HasPrefix(device, "//")
	if label, ok := strings.CutPrefix(device, "/dev/disk/by-label/"); ok {
		m.Label = unescape(label)
	}
	if uuid, ok := strings.CutPrefix(device, "/dev/disk/by-uuid/"); ok {
		m.UUID = uuid
	}
}

// unescape reads fstab's \040 and udev's \x20.
func unescape(text string) string {
	if plain, err := strconv.Unquote(`"` + text + `"`); err == nil {
		return plain
	}
	return text
}

func mountUnit(path string) gate.Unit { return gate.Unit(unit.UnitNamePathEscape(path) + ".mount") }

// Disk returns the declared mount that holds dir, unless that is the root file system.
func (n *Node) Disk(dir string) (Mount, bool) {
	dir = n.Resolve(dir)
	var units []gate.Unit
	for above := dir; above != path.Dir(above); above = path.Dir(above) {
		units = append(units, mountUnit(above))
	}
	best := Mount{Path: "/"}
	for _, m := range n.mounts(units) {
		if m.local { // to look at a dead share would hang
			m.Path = n.Resolve(m.Path)
		}
		if files.Within(dir, m.Path) && len(m.Path) > len(best.Path) {
			best = m
		}
	}
	return best, best.Path != "/"
}

// MountedAt returns the mount point that holds dir right now, or "/".
func (n *Node) MountedAt(dir string) string {
	at := "/"
	if n.Root == "" {
		dir = n.Resolve(dir)
		infos, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(dir)) // without /proc, fstab is all there is
		for _, info := range infos {
			if files.Within(dir, info.Mountpoint) && len(info.Mountpoint) > len(at) {
				at = info.Mountpoint
			}
		}
	}
	return at
}
