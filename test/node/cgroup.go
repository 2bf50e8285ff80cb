//go:build node

package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// A cgroup is a path below the root of every hierarchy that systemd uses.
type cgroup string

// hierarchies lists the cgroup2 mount and, on a hybrid host, systemd's own.
var hierarchies = sync.OnceValue(func() []string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return []string{"/sys/fs/cgroup"}
	}
	return []string{"/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"}
})

func (g cgroup) child(name string) cgroup { return g + "/" + cgroup(name) }

func (g cgroup) file(name string) string {
	return filepath.Join(hierarchies()[0], string(g), name)
}

func (g cgroup) create() error {
	for _, root := range hierarchies() {
		if err := os.MkdirAll(filepath.Join(root, string(g)), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// wrap returns a command line that joins the cgroup and then becomes argv.
func (g cgroup) wrap(argv ...string) []string {
	var script strings.Builder
	for _, root := range hierarchies() {
		fmt.Fprintf(&script, `echo $$ >"%s/$0/cgroup.procs" && `, root)
	}
	script.WriteString(`exec "$@"`)
	return append([]string{"sh", "-c", script.String(), string(g)}, argv...)
}

// destroy kills every process in the cgroup and removes it, if it exists.
func (g cgroup) destroy() error {
	return poll(func() error {
		if _, err := os.Stat(g.file("")); err == nil {
			if err := os.WriteFile(g.file("cgroup.kill"), []byte("1"), 0); err != nil {
				return err
			}
		}
		for _, root := range hierarchies() {
			// This fails with EBUSY until the last process has gone.
			if err := removeDirs(filepath.Join(root, string(g))); err != nil {
				return err
			}
		}
		return nil
	})
}

func removeDirs(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeDirs(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}
