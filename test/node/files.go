//go:build node

package node

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"readygate/test/fixture"
)

// Disk returns where the node's root filesystem is mounted on the host. It
// lacks what the running node has mounted, such as /run.
func (n *Node) Disk() string { return filepath.Join(n.dir(), "disk") }

// Path returns the host's name for a file of the node, good until the node's
// power changes. The host resolves an absolute symlink against its own root,
// so prefer the other methods, which refuse to follow one.
func (n *Node) Path(path string) string {
	if !n.Running() {
		return filepath.Join(n.Disk(), path)
	}
	return filepath.Join(fmt.Sprintf("/proc/%d/root", n.pid1), path)
}

func (n *Node) root() *os.Root {
	n.t.Helper()
	root, err := os.OpenRoot(n.Path("/"))
	check(n.t, err)
	return root
}

// WriteFile writes a file in place, and makes its directories. A new file is root's.
func (n *Node) WriteFile(path, content string, mode fs.FileMode) {
	n.t.Helper()
	root, name := n.root(), strings.TrimPrefix(path, "/")
	defer root.Close()
	check(n.t, root.MkdirAll(filepath.Dir(name), 0o755))
	check(n.t, root.WriteFile(name, []byte(content), mode))
	check(n.t, root.Chmod(name, mode))
}

// ReadFile returns a file's content.
func (n *Node) ReadFile(path string) string {
	n.t.Helper()
	root := n.root()
	defer root.Close()
	content, err := root.ReadFile(strings.TrimPrefix(path, "/"))
	check(n.t, err)
	return string(content)
}

// Exists reports whether there is a file or a symlink at path.
func (n *Node) Exists(path string) bool {
	n.t.Helper()
	root := n.root()
	defer root.Close()
	_, err := root.Lstat(strings.TrimPrefix(path, "/"))
	if !os.IsNotExist(err) {
		check(n.t, err)
	}
	return err == nil
}

// CopyIn copies one of the host's files to the node, with mode 0755.
func (n *Node) CopyIn(hostPath, path string) {
	n.t.Helper()
	// Another process writes it: had this one forked with the file open,
	// running the copy could fail with "text file busy".
	mustHost(n.t, "install", "-D", hostPath, n.Path(path))
}

// InstallPrograms copies programs such as kube-apiserver from the host to
// /usr/local/bin.
func (n *Node) InstallPrograms(names ...string) {
	n.t.Helper()
	for _, name := range names {
		n.CopyIn(fixture.Tool(n.t, name), "/usr/local/bin/"+name)
	}
}

// SeedCloudInit makes the real cloud-init run userData at the next boot. It
// runs bootcmd, write_files and runcmd, and looks for no metadata server.
func (n *Node) SeedCloudInit(userData string) {
	n.t.Helper()
	check(n.t, os.RemoveAll(n.Path("/etc/cloud/cloud-init.disabled")))
	n.WriteFile("/etc/cloud/cloud.cfg.d/99-test.cfg", `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [bootcmd, write-files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-user]
`, 0o644)
	n.WriteFile("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: "+n.Name+"\n", 0o644)
	n.WriteFile("/var/lib/cloud/seed/nocloud/user-data", userData, 0o600)
}
