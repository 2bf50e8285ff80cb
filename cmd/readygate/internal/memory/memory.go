// Package memory keeps the long-lived processes small.
package memory

import (
	"os"
	"runtime/debug"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Release gives back what was touched only to start, or to read a config. The
// kernel maps a page of the binary again when it is next used.
func Release() {
	debug.FreeOSMemory()
	// In any other mode, the loader has written to pages that are read-only now.
	if build, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(build.Settings, debug.BuildSetting{Key: "-buildmode", Value: "exe"}) {
		return
	}
	binary, _ := os.Executable()
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps() // with none, the process only stays larger
	for _, m := range mappings {
		if m.Pathname == binary && m.Inode != 0 && !m.Perms.Write {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
