package probes

import (
	"testing"

	"readygate/test/fixture"
)

// What needs a mount of its own is in the test with the system tag.
func TestMountThatEveryHostHas(t *testing.T) {
	playLocal(t, fixture.Dir(t), []localStep{
		{"ln -s /proc link", "mount: {path: @/link, fstype: proc}", ""},
		{"", "mount: {path: /proc, label: etcd}", `/proc (…) has no label, want "etcd"`},
		{"", "mount: @/f", "@/f does not exist"},
		{"touch f", "mount: @/f", "@/f is not a mount point: it is part of …"},
	})
}
