package survey

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/moby/sys/mountinfo"

	"readygate/gate"
	"readygate/units/unitfile"
)

// A Mount is a file system that the node mounts.
type Mount struct {
	Path, Label, UUID string
	Options           []string
	Unit              gate.Unit // "" if only the live mount table has it
	Source            gate.Position
	// Manual means that nothing was found that mounts it at boot.
	Manual bool

	local bool // it is of a device or a directory, and not of a server
}

// Mounts returns what fstab and the mount units declare.
func (n *Node) Mounts() []Mount {
	text, _ := n.ReadFile("/etc/fstab") // a node need not have one
	mounts := parseFstab(text)
	for _, name := range n.UnitNames() {
		u := n.Units[name]
		where := u.Value("Mount", "Where")
		if u.State != unitfile.Loaded || !path.IsAbs(where) {
			continue
		}
		m := Mount{Path: path.Clean(where), Unit: name, Source: gate.Position{File: u.Path}, Manual: !n.Enabled(name)}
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

func parseFstab(text []byte) []Mount {
	var mounts []Mount
	for _, fields := range tableRows(text) {
		if len(fields) < 2 || !path.IsAbs(fields[1]) {
			continue
		}
		m := Mount{Path: path.Clean(unescape(fields[1], `\`, 3, 8)), Source: gate.Position{File: "/etc/fstab"}}
		if len(fields) > 3 {
			m.Options = strings.Split(fields[3], ",")
		}
		m.Unit, m.Manual = mountUnit(m.Path), slices.Contains(m.Options, "noauto")
		m.identify(unescape(fields[0], `\`, 3, 8))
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
		m.Label = unescape(label, `\x`, 2, 16)
	}
	if uuid, ok := strings.CutPrefix(device, "/dev/disk/by-uuid/"); ok {
		m.UUID = uuid
	}
}

// unescape replaces each prefix that a number of so many digits follows by that byte.
func unescape(text, prefix string, digits, base int) string {
	parts := strings.Split(text, prefix)
	for i, part := range parts[1:] {
		parts[i+1] = prefix + part
		if len(part) < digits {
			continue
		}
		if code, err := strconv.ParseUint(part[:digits], base, 8); err == nil {
			parts[i+1] = string([]byte{byte(code)}) + part[digits:]
		}
	}
	return strings.Join(parts, "")
}

func mountUnit(path string) gate.Unit { return gate.Unit(unit.UnitNamePathEscape(path) + ".mount") }

// Disk returns the mount that holds dir, unless that is the root file system.
func (n *Node) Disk(dir string) (Mount, bool) {
	dir = n.Resolve(dir)
	best := Mount{Path: "/"}
	for _, m := range append(n.Mounts(), n.liveMounts(dir)...) {
		if m.local { // to look at a dead share would hang
			m.Path = n.Resolve(m.Path)
		}
		if Within(dir, m.Path) && len(m.Path) > len(best.Path) {
			best = m
		}
	}
	return best, best.Path != "/"
}

func (n *Node) liveMounts(dir string) []Mount {
	if n.Root != "" {
		return nil
	}
	infos, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(dir)) // without /proc, fstab is all there is
	var mounts []Mount
	for _, info := range slices.Backward(infos) {
		m := Mount{Path: info.Mountpoint, Source: gate.Position{File: "the mount table"}, Manual: true}
		links, _ := filepath.Glob("/dev/disk/by-label/*")
		uuids, _ := filepath.Glob("/dev/disk/by-uuid/*")
		for _, link := range append(links, uuids...) {
			if sameFile(link, info.Source) {
				m.identify(link)
				break
			}
		}
		mounts = append(mounts, m)
	}
	return mounts
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
