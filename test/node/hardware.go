//go:build node

package node

import (
	"os"
	"path/filepath"
)

// The methods of this file take effect at the node's next boot.

// AddDisk mounts an empty directory of the host at path. Like a second disk,
// it is another filesystem than the root, and keeps its files without power.
func (n *Node) AddDisk(path string) {
	n.t.Helper()
	dir := filepath.Join(n.dir(), "disks", path)
	check(n.t, os.MkdirAll(dir, 0o755))
	n.nspawnFlags = append(n.nspawnFlags, "--bind="+dir+":"+path)
}

// Share shows one of the host's directories at path, read-only.
func (n *Node) Share(hostDir, path string) {
	n.nspawnFlags = append(n.nspawnFlags, "--bind-ro="+hostDir+":"+path)
}

// AllowContainers permits the system calls that runc needs.
func (n *Node) AllowContainers() {
	n.nspawnFlags = append(n.nspawnFlags, "--system-call-filter=bpf @keyring")
}

// AddDefaultRoute adds a route to the hub, which forwards nothing.
func (n *Node) AddDefaultRoute() {
	n.t.Helper()
	n.cluster.ip(n.id(), "route add default via "+HubIP)
}
