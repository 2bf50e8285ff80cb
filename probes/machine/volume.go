package machine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"readygate/gate"
)

// A volume is the mount that a path led to when it was opened.
type volume struct {
	*mountinfo.Info
	isMountPoint bool   // the path is the mount's root
	procPath     string // of the open path
}

// volumeOf asks the kernel which mount a descriptor is in. The table alone would mislead
// about symlinks, and about a mount that a later one hides.
func volumeOf(fd int) (*volume, error) {
	procPath := fmt.Sprintf("/proc/self/fd/%d", fd)
	resolved, linkErr := os.Readlink(procPath)
	info, infoErr := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", fd))
	mounts, tableErr := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		found := bytes.Contains(info, fmt.Appendf(nil, "\nmnt_id:\t%d\n", m.ID))
		return !found, found
	})
	if err := cmp.Or(linkErr, infoErr, tableErr); err != nil {
		return nil, err
	}
	if len(mounts) == 0 {
		return nil, errors.New("its file system is not in the mount table")
	}
	return &volume{mounts[0], mounts[0].Mountpoint == resolved, procPath}, nil
}

// A tag is one of the names that a file system carries.
type tag struct {
	name    string
	request uintptr // the ioctl that asks for it, as amd64 and arm64 number it
	links   string  // the directory where udev links it to the device
}

var (
	label = tag{"label", 0x81009431, "/dev/disk/by-label"} // FS_IOC_GETFSLABEL
	uuid  = tag{"UUID", 0x80111500, "/dev/disk/by-uuid"}   // FS_IOC_GETFSUUID
)

// read returns the file system's label or UUID, or "" if it has none.
func (v *volume) read(ctx context.Context, t tag) (string, error) {
	// Only a directory is asked. Not all file systems answer, nor do old kernels.
	if dir, err := os.OpenFile(v.procPath, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		defer dir.Close()
		var answer [256]byte
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), t.request, uintptr(unsafe.Pointer(&answer)))
		switch size, id := answer[0], answer[1:]; {
		case errno == 0 && t == label:
			return unix.ByteSliceToString(answer[:]), nil
		case errno == 0 && size == 16:
			return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]), nil
		}
	}
	return v.fromDevice(ctx, t)
}

// fromDevice takes udev's word, or else has blkid read the superblock.
func (v *volume) fromDevice(ctx context.Context, t tag) (string, error) {
	device := unix.Mkdev(uint32(v.Major), uint32(v.Minor))
	source, hasNode := blockDevice(v.Source)
	if v.Major == 0 { // btrfs has a number of its own, as do file systems with no disk
		if !hasNode {
			return "", nil
		}
		device = source
	}
	entries, _ := os.ReadDir(t.links) // missing without udev
	for _, entry := range entries {
		if linked, ok := blockDevice(filepath.Join(t.links, entry.Name())); ok && linked == device {
			if name, err := strconv.Unquote(`"` + entry.Name() + `"`); err == nil { // udev writes a space as \x20
				return name, nil
			}
		}
	}
	if !hasNode || source != device {
		return "", errors.New("the kernel does not say, udev has no link to it, and its device is not in /dev")
	}
	return blkid(ctx, v.Source, t)
}

func blockDevice(path string) (uint64, bool) {
	var st unix.Stat_t
	ok := filepath.IsAbs(path) && unix.Stat(path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFBLK
	return st.Rdev, ok
}

func blkid(ctx context.Context, device string, t tag) (string, error) {
	if err := unix.Access(device, unix.R_OK); err != nil {
		return "", err
	}
	program, err := exec.LookPath("blkid")
	if err != nil {
		program = "/sbin/blkid"
	}
	gate.Doing(ctx, "running blkid on "+device)
	cmd := exec.CommandContext(ctx, program, "-p", "-o", "value", "-s", strings.ToUpper(t.name), device)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("the kernel does not say, udev has no link to it, and blkid failed: %w", err)
	}
	return string(bytes.TrimSuffix(out, []byte("\n"))), nil
}
