package pod

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"readygate/gate/disk"
)

// volumePatience is well within the two seconds that containerd gives a plugin.
const volumePatience = 500 * time.Millisecond

// Volumes are the host's paths that a container mounts, as they were before it did.
//
// runc mounts them before it runs the hook. A disk that is mounted during the
// wait, or a file that is replaced, opens the gate, but that container would
// still see what was there before.
type Volumes struct {
	Paths       []string
	Fingerprint string
}

// fingerprint changes when a path comes to lead elsewhere, or a mount below it comes or goes.
func fingerprint(paths []string) string {
	sum, err := disk.Within(volumePatience, "a volume", func() (string, error) {
		sum := sha256.New()
		for _, path := range paths {
			var file unix.Stat_t
			err := unix.Stat(path, &file)
			fmt.Fprintln(sum, file.Dev, file.Ino, err)
		}
		below, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
			inside := func(path string) bool { return strings.HasPrefix(m.Mountpoint, strings.TrimSuffix(path, "/")+"/") }
			// Overlays are containers' roots, among them this one's.
			return m.FSType == "overlay" || !slices.ContainsFunc(paths, inside), false
		})
		for _, m := range below {
			fmt.Fprintln(sum, m.Mountpoint, m.Major, m.Minor, m.Root)
		}
		return fmt.Sprintf("%.8x", sum.Sum(nil)), err
	})
	if err != nil {
		return unknownVolumes
	}
	return sum
}

const unknownVolumes = "unknown"

func (v Volumes) changed() bool {
	return v.Fingerprint == unknownVolumes || fingerprint(v.Paths) != v.Fingerprint
}
