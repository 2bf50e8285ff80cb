package survey

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/textfile"
)

// ReadFile reads a file of the node. A tree made in place, as by kubeadm with a
// certificatesDir inside it, names its files by paths that include the root.
func (n *Node) ReadFile(path string) ([]byte, error) {
	data, err := textfile.Read(n.Root, path)
	if inside, ok := n.inPlace(path); ok && errors.Is(err, fs.ErrNotExist) {
		return textfile.Read(n.Root, inside)
	}
	return data, err
}

// Locate returns the path by which this host can open a file of the node.
func (n *Node) Locate(path string) string {
	if n.Root == "" {
		return path
	}
	if inside, ok := n.inPlace(path); ok {
		path = inside
	}
	return n.Root + n.Resolve(path)
}

// Resolve returns a path of the node without its symlinks, or as it is if they cannot be followed.
func (n *Node) Resolve(path string) string {
	if resolved, err := textfile.Resolve(n.Root, path); err == nil {
		return resolved
	}
	return path
}

// inPlace returns path without the root, if it begins with it.
func (n *Node) inPlace(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, n.Root+"/")
	return "/" + rest, ok && n.Root != ""
}

// Exists reports whether the node has the file, be it readable or not.
func (n *Node) Exists(path string) bool {
	_, err := n.ReadFile(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// filesIn lists, in order, the files of a directory that have one of the extensions.
func (n *Node) filesIn(dir string, extensions ...string) []string {
	entries, err := textfile.ReadDir(n.Root, dir)
	if err != nil {
		n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: dir}, Err: err})
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(extensions, path.Ext(entry.Name())) {
			files = append(files, path.Join(dir, entry.Name()))
		}
	}
	slices.Sort(files)
	return files
}

// tableRows splits a file such as hosts or fstab into the fields of its lines.
func tableRows(text []byte) [][]string {
	var rows [][]string
	for line := range strings.Lines(textfile.Decode(text)) {
		fields := strings.Fields(line)
		if i := slices.IndexFunc(fields, func(f string) bool { return f[0] == '#' }); i >= 0 {
			fields = fields[:i]
		}
		if len(fields) > 0 {
			rows = append(rows, fields)
		}
	}
	return rows
}

// Within reports whether name is dir or lies below it.
func Within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// SameSocket compares two paths, of which /var/run is /run.
func SameSocket(a, b string) bool { return RunPath(a) == RunPath(b) }

// RunPath spells a path under /var/run as the one under /run that it is.
func RunPath(path string) string {
	if Within(path, "/var/run") {
		return strings.TrimPrefix(path, "/var")
	}
	return path
}

// IsPublic reports whether a file's mode lets every user read it.
func (n *Node) IsPublic(file string) bool {
	info, err := os.Stat(n.Locate(file))
	return err == nil && info.Mode()&0o004 != 0
}
