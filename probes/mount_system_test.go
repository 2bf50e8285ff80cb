//go:build system

package probes

import (
	"testing"

	"readygate/test/probetest"
)

func TestMount(t *testing.T) {
	if !probetest.Isolated(t) {
		return
	}
	const uuid = "0b0e5e7c-6f1d-4c59-9a43-2f6d1c8e7a10"
	dir := probetest.Tmpfs(t)
	probetest.Sh(t, dir, "truncate -s 16M disk; mkfs.ext4 -q -L 'etcd data' -U "+uuid+" disk")
	passesOnEvent(t, dir, "mount: {path: @/data, label: etcd data}", "mkdir data; mount -o loop disk data")
	playLocal(t, dir, []localStep{
		{"", "mount: /", ""},
		{"", "mount: @/a", "@/a does not exist"},
		{"mkdir a", "mount: @/a", "@/a is not a mount point: it is part of @ (tmpfs, tmpfs)"},
		{"", "mount: {path: @/data/, label: etcd data, uuid: " + uuid + ", fstype: [xfs, ext4], writable: true, min_free: 1MiB}", ""},
		{"", "mount: {path: @/data, uuid: UUID=0B0E5E7C-6F1D-4C59-9A43-2F6D1C8E7A10, min_free: 90%}", ""},
		{"", "mount: {path: @/data, label: other}", `@/data (/dev/loop…) has the label "etcd data", want "other"`},
		{"", "mount: {path: @/data, uuid: ABCD-1234}", `@/data (/dev/loop…) has the UUID "` + uuid + `", want "ABCD-1234"`},
		{"", "mount: {path: @, label: other}", `@ (tmpfs) has no label, want "other"`},
		{"", "mount: {path: @/data, fstype: xfs}", "@/data is ext4 (/dev/loop…), want xfs"},
		{"", "mount: {path: @/data, min_free: 10GiB}", "@/data has … MiB free, want at least 10 GiB"},
		{"head -c 8M /dev/zero >data/f; sync data/f", "mount: {path: @/data, min_free: 90%}", "@/data has …% free (…), want at least 90%"},
		{"ln -s data link", "mount: {path: @/link, label: etcd data}", ""},
		{"mkdir data/sub", "mount: @/data/sub", "@/data/sub is not a mount point: it is part of @/data (/dev/loop…, ext4)"},
		{"mount --bind -o ro data/sub a", "mount: {path: @/a, label: etcd data}", ""},
		{"", "mount: {path: @/a, writable: true}", "@/a (/dev/loop…) is read-only, want it writable"},
		{"mkdir 'b c'; mount --bind 'b c' 'b c'", "mount: @/b c", ""},
		{"mkdir -p c/d; mount -t tmpfs none c/d; mount -t tmpfs -o nr_inodes=2 none c; mkdir c/d", "mount: @/c/d", "@/c/d is not a mount point…"},
		{"", "mount: {path: @/c, min_free: 1MiB}", "@/c has … free but no free inodes"},

		// The kernel is asked only about a directory, so a mounted file shows the
		// ways that an old kernel leaves: udev's links, or else blkid.
		{"touch f; mount --bind data/f f; device=$(findmnt -no SOURCE data); mkdir dev; cp -a $device /dev/null dev; mount --bind dev /dev",
			"mount: {path: @/f, label: etcd data, uuid: " + uuid + "}", ""},
		{`mkdir -p dev/disk/by-label; ln -s "$(findmnt -no SOURCE data)" 'dev/disk/by-label/by\x20udev'`, "mount: {path: @/f, label: by udev}", ""},
		{"rm dev/loop*", "mount: {path: @/f, label: etcd data}", "cannot tell the label of @/f…its device is not in /dev"},
		{"umount f a data", "mount: @/data", "@/data is not a mount point…"},
	})
}
