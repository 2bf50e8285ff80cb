package etcd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"readygate/gate/sys"
	"readygate/probes/files"
)

const elsewhere = "is not on the disk that is mounted at"

// RunsElsewhere reports whether cause says that etcd runs on a directory which a later mount hides.
func RunsElsewhere(cause string) bool { return strings.Contains(cause, elsewhere) }

// running reports whether an etcd has this data open. It fails if one has opened files at these
// paths that are not the ones there now. It sees only the processes that it may look into.
func (d *Data) running() (running bool, err error) {
	// The short way: reading /proc/locks takes some 20 ms.
	if logs := d.logs(); d.WALDir == "" && len(logs) > 0 && isLocked(filepath.Join(d.walDir(), logs[len(logs)-1])) {
		return true, nil
	}
	db, _ := sys.Resolve("", d.db()) // what cannot be resolved matches nothing
	wal, _ := sys.Resolve("", d.walDir())
	for _, pid := range lockHolders() {
		fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, fd := range fds {
			name, _ := os.Readlink(fd) // of a file that was replaced, it ends in " (deleted)"
			if filepath.Base(name) != "db" && filepath.Ext(name) != ".wal" {
				continue
			}
			for _, path := range hostPaths(pid, fd, name) {
				if path != db && filepath.Dir(path) != wal {
					continue
				}
				opened, err := os.Stat(fd)
				there, _ := os.Stat(path)
				if still, _ := os.Readlink(fd); err == nil && still == name && !os.SameFile(opened, there) {
					return true, wrongDataError{fmt.Errorf("the running etcd (pid %d) %s %s, but on a directory that this mount hides; "+
						"a restart drops what it has written there, so save a snapshot if you need that, then stop it", pid, elsewhere, path)}
				}
				running = true
			}
		}
	}
	return running, nil
}

// isLocked asks without taking the lock, which would keep an etcd from starting.
func isLocked(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// lockHolders returns the processes that lock a whole file as etcd does its database, whatever their names.
func lockHolders() (pids []int) {
	text, _ := os.ReadFile("/proc/locks")
	for line := range strings.Lines(string(text)) {
		var pid int
		if _, err := fmt.Sscanf(line, "%s FLOCK ADVISORY WRITE %d", new(string), &pid); err == nil && !slices.Contains(pids, pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// hostPaths returns where this process would find a file that another, maybe in a container,
// has open under name, if no mount were in the way.
func hostPaths(pid int, fd, name string) (paths []string) {
	process, _ := procfs.NewProc(pid)
	info, err := process.FDInfo(filepath.Base(fd))
	table, tableErr := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if tableErr != nil {
		return nil // it has ended
	}
	defer table.Close()
	theirs, _ := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) {
		return err != nil || strconv.Itoa(m.ID) != info.MntID, false
	})
	ours, _ := mountinfo.GetMounts(nil)
	for _, from := range theirs {
		onDisk := filepath.Join(from.Root, strings.TrimPrefix(name, from.Mountpoint))
		for _, m := range ours {
			if m.Major == from.Major && m.Minor == from.Minor && files.Within(onDisk, m.Root) {
				paths = append(paths, filepath.Join(m.Mountpoint, strings.TrimPrefix(onDisk, m.Root)))
			}
		}
	}
	return paths
}
