// Package volume identifies the file system that a path is on.
package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/probes/internal/safefile"
)

// The directories where udev links labels and UUIDs to devices.
const (
	LabelLinks = "/dev/disk/by-label"
	UUIDLinks  = "/dev/disk/by-uuid"
)

// A Volume is the mount that a path led to when it was opened.
type Volume struct {
	*mountinfo.Info
	IsMountPoint bool // the path is the mount's root

	fd    int
	isDir bool
}

// Open asks the kernel which mount path leads to. The table alone would mislead
// about symlinks, and about a mount that a later one hides.
func Open(path string) (*Volume, error) {
	v := &Volume{isDir: true}
	var err error
	// O_DIRECTORY also sets off an automount.
	if v.fd, err = unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); errors.Is(err, unix.ENOTDIR) {
		v.isDir = false
		v.fd, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, safefile.Explain(path, err)
	}
	if err := v.find(); err != nil {
		v.Close()
		return nil, fmt.Errorf("cannot tell whether %s is a mount point: %w", path, err)
	}
	return v, nil
}

func (v *Volume) procPath() string { return "/proc/self/fd/" + strconv.Itoa(v.fd) }

func (v *Volume) find() error {
	resolved, err := os.Readlink(v.procPath())
	if err != nil {
		return err
	}
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	fdinfo, err := self.FDInfo(strconv.Itoa(v.fd))
	if err != nil {
		return err
	}
	id, err := strconv.Atoi(fdinfo.MntID)
	if err != nil {
		return errors.New("the kernel gives no mount id")
	}
	table, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) { return m.ID != id, m.ID == id })
	if err != nil {
		return err
	}
	if len(mounts) == 0 {
		return errors.New("its file system is not in the mount table")
	}
	v.Info, v.IsMountPoint = mounts[0], mounts[0].Mountpoint == resolved
	return nil
}

// Close lets the file system be unmounted again.
func (v *Volume) Close() { _ = unix.Close(v.fd) }

// Statfs returns the file system's flags and free space.
func (v *Volume) Statfs() (st unix.Statfs_t, err error) {
	err = unix.Fstatfs(v.fd, &st)
	return st, err
}

// The requests FS_IOC_GETFSLABEL and FS_IOC_GETFSUUID, as amd64 and arm64 number them.
const (
	getLabel = 0x81009431
	getUUID  = 0x80111500
)

// Label returns the file system's label, or "" if it has none.
func (v *Volume) Label(ctx context.Context) (string, error) {
	if answer, ok := v.ask(getLabel); ok {
		return unix.ByteSliceToString(answer), nil
	}
	return v.fromDevice(ctx, LabelLinks, "LABEL")
}

// UUID returns the file system's UUID, or "" if it has none.
func (v *Volume) UUID(ctx context.Context) (string, error) {
	if answer, ok := v.ask(getUUID); ok && answer[0] == 16 {
		id := answer[1:]
		return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]), nil
	}
	return v.fromDevice(ctx, UUIDLinks, "UUID")
}

// ask puts a question to the file system. Not all of them answer, nor do old kernels.
func (v *Volume) ask(request uintptr) ([]byte, bool) {
	if !v.isDir {
		return nil, false
	}
	dir, err := os.Open(v.procPath())
	if err != nil {
		return nil, false
	}
	defer dir.Close()
	var answer [256]byte
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), request, uintptr(unsafe.Pointer(&answer)))
	return answer[:], errno == 0
}

// fromDevice takes udev's word, or else has blkid read the superblock.
func (v *Volume) fromDevice(ctx context.Context, links, tag string) (string, error) {
	device := unix.Mkdev(uint32(v.Major), uint32(v.Minor))
	source, hasNode := blockDevice(v.Source)
	if v.Major == 0 { // btrfs has a number of its own, as do file systems with no disk
		if !hasNode {
			return "", nil
		}
		device = source
	}
	entries, _ := os.ReadDir(links) // missing without udev
	for _, entry := range entries {
		if linked, ok := blockDevice(filepath.Join(links, entry.Name())); ok && linked == device {
			if name, err := strconv.Unquote(`"` + entry.Name() + `"`); err == nil { // udev writes a space as \x20
				return name, nil
			}
		}
	}
	if !hasNode || source != device {
		return "", errors.New("the kernel does not say, udev has no link to it, and its device is not in /dev")
	}
	return blkid(ctx, v.Source, tag)
}

func blockDevice(path string) (uint64, bool) {
	var st unix.Stat_t
	ok := filepath.IsAbs(path) && unix.Stat(path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFBLK
	return st.Rdev, ok
}

func blkid(ctx context.Context, device, tag string) (string, error) {
	if err := unix.Access(device, unix.R_OK); err != nil {
		return "", err
	}
	program, err := exec.LookPath("blkid")
	if err != nil {
		program = "/sbin/blkid"
	}
	gate.Doing(ctx, "running blkid on "+device)
	cmd := exec.CommandContext(ctx, program, "-p", "-o", "value", "-s", tag, device)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("the kernel does not say, udev has no link to it, and blkid failed: %w", err)
	}
	return string(bytes.TrimSuffix(out, []byte("\n"))), nil
}
