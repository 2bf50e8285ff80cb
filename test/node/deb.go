//go:build node

package node

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
)

// InstallReadygate installs this checkout's .deb. On a running node that
// starts the daemon; on one that is powered off, the next boot does.
func (n *Node) InstallReadygate() {
	n.t.Helper()
	n.InstallDeb(Deb(n.t, "1.0.0"))
}

// InstallReadygate installs this checkout's .deb on every node.
func (c *Cluster) InstallReadygate() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.InstallReadygate()
	}
}

// InstallDeb installs or upgrades a package. On a node that is powered off it
// does so in a chroot, as an image build does.
func (n *Node) InstallDeb(hostPath string) {
	n.t.Helper()
	path := "/var/tmp/" + filepath.Base(hostPath)
	n.CopyIn(hostPath, path)
	if !n.Running() {
		n.Chroot("dpkg", "--install", path)
		return
	}
	n.Must("dpkg", "--install", path)
}

// Chroot is Must for a node that is powered off: it runs a command on the
// node's disk, with no systemd, /proc or network.
func (n *Node) Chroot(argv ...string) string {
	n.t.Helper()
	return mustHost(n.t, append([]string{"env", "-i", searchPath, "unshare", "--net", "--root=" + n.Disk(), "--"}, argv...)...)
}

// Deb returns the path of a .deb of [fixture.Binary] with that package version.
func Deb(t testing.TB, version string) string {
	t.Helper()
	top, binary := fixture.Root(t), fixture.Binary(t)
	cache := filepath.Join(cacheDir, "debs")
	check(t, os.MkdirAll(cache, 0o755))
	held, err := lock(cache, unix.LOCK_EX)
	check(t, err)
	defer held.Close()

	dir := filepath.Join(cache, version+"-"+digest(t, binary, filepath.Join(top, "deploy")))
	if debs := glob(filepath.Join(dir, "*.deb")); len(debs) == 1 {
		check(t, os.Chtimes(dir, time.Now(), time.Now()))
		return debs[0]
	}
	for _, old := range glob(filepath.Join(cache, "*")) {
		if info, err := os.Stat(old); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			check(t, os.RemoveAll(old))
		}
	}
	return mustHost(t, filepath.Join(top, "deploy/package/build"),
		"--binary", binary, "--formats", "deb", "--version", version, "--out", dir)
}

// ReleasedDeb returns the path of a .deb built from a commit in the checkout's history.
func ReleasedDeb(t testing.TB, commit, version string) string {
	t.Helper()
	dir := filepath.Join(cacheDir, "releases", commit+"-"+version)
	check(t, os.MkdirAll(dir, 0o755))
	held, err := lock(dir, unix.LOCK_EX)
	check(t, err)
	defer held.Close()
	if debs := glob(filepath.Join(dir, "*.deb")); len(debs) == 1 {
		return debs[0]
	}
	const script = `git -C "$1" archive --output="$2/source.tar" "$3"; cd "$2"; tar -xf source.tar
CGO_ENABLED=0 go build -buildvcs=false -o readygate ./cmd/readygate
deploy/package/build --binary readygate --formats deb --version "$4" --out "$5"`
	return mustHost(t, "sh", "-ec", script, "sh", fixture.Root(t), t.TempDir(), commit, version, dir)
}

// digest sums the content of files and trees.
func digest(t testing.TB, roots ...string) string {
	t.Helper()
	sum := sha256.New()
	for _, root := range roots {
		check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			sum.Write(content)
			return err
		}))
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
