package listeners

import (
	"bufio"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const acceptsConnections = "00010000" // __SO_ACCEPTCON, in the Flags column

// HasUnix reports whether the kernel lists a listener on this socket file. It
// misses one that is in another network namespace, or was bound under another name.
func HasUnix(socket fs.FileInfo) bool {
	// Not procfs: it cuts a path at a space, and any user can make it fail with a line end in one.
	table, err := os.Open("/proc/net/unix")
	if err != nil {
		return false
	}
	defer table.Close()
	for lines := bufio.NewScanner(table); lines.Scan(); {
		columns, path, named := strings.Cut(lines.Text(), " /")
		// Only a path with the same last element is looked up: another may be on a dead mount.
		if !named || filepath.Base(path) != socket.Name() {
			continue
		}
		if fields := strings.Fields(columns); len(fields) < 4 || fields[3] != acceptsConnections {
			continue
		}
		if info, err := os.Stat("/" + path); err == nil && os.SameFile(info, socket) {
			return true
		}
	}
	return false
}
