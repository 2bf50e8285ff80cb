package node

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/gate/sys"
	"readygate/probes/files"
	"readygate/probes/pki"
)

// ReadFile reads a file of the node.
func (n *Node) ReadFile(path string) ([]byte, error) {
	if path == "" {
		return nil, fs.ErrNotExist
	}
	n.Paths = append(n.Paths, path)
	return sys.ReadFile(n.Root, n.inside(path))
}

// inside returns path as the node sees it. A tree made in place, as by kubeadm
// with a certificatesDir inside it, names its files by paths that include the root.
func (n *Node) inside(path string) string {
	if n.Root != "" && files.Within(path, n.Root) {
		if _, err := os.Lstat(n.Root + n.Resolve(path)); err != nil {
			return strings.TrimPrefix(path, n.Root)
		}
	}
	return path
}

// readScript is ReadFile, but spares itself the reading of a program's binary.
func (n *Node) readScript(path string) ([]byte, error) {
	if info, err := os.Stat(n.Locate(path)); err == nil && info.Size() > shell.MaxScript {
		return nil, sys.ErrTooLarge
	}
	return n.ReadFile(path)
}

// ReadYAML decodes a file of the node into a struct.
func (n *Node) ReadYAML(path string, into any) error {
	text, err := n.ReadFile(path)
	if err != nil {
		return err
	}
	return sys.Named(path, decodeYAML(text, into))
}

// decodeYAML is yaml.Unmarshal for any input. Its errors quote none of the text, which may be secret.
func decodeYAML(text []byte, into any) error {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return errors.New(files.LineOf(err, "line %d: ") + "it is not valid YAML")
	}
	return decodeNode(&root, into)
}

func decodeNode(root *yaml.Node, into any) error {
	if files.TooWide(root, maxKeys) {
		return fmt.Errorf("a mapping has more than the limit of %d keys", maxKeys)
	}
	if err := root.Decode(into); err != nil {
		return errors.New(files.LineOf(err, "line %d: ") + "a key is repeated, or its value is of the wrong type")
	}
	return nil
}

// maxKeys bounds a mapping.
const maxKeys = 1000

// Certificates returns those in a PEM file, or none if it cannot be read.
func (n *Node) Certificates(path string) []*x509.Certificate {
	text, _ := n.ReadFile(path) // late certificates are the usual case
	certs, _ := pki.ParseCertificates(path, text)
	return certs
}

// Locate returns the path by which this host can open a file of the node.
func (n *Node) Locate(path string) string {
	if n.Root == "" {
		return path
	}
	return n.Root + n.Resolve(n.inside(path))
}

// Resolve returns a path of the node without its symlinks, or as it is if they cannot be followed.
func (n *Node) Resolve(path string) string {
	if resolved, err := sys.Resolve(n.Root, path); err == nil {
		return resolved
	}
	return path
}

// Exists reports whether the node has the file, be it readable or not.
func (n *Node) Exists(path string) bool {
	n.Paths = append(n.Paths, path)
	_, err := os.Stat(n.Locate(path))
	return path != "" && !sys.Absent(err)
}

// noteListed records that a directory was listed, or why it could not be.
func (n *Node) noteListed(dir string, err error) {
	n.Paths = append(n.Paths, path.Join(dir, "*"))
	if err != nil {
		n.Gaps = append(n.Gaps, Gap{At: gate.Position{File: dir}, Err: err})
	}
}

// filesIn lists, in order, the files of a directory that are not hidden and, if any are given, have one of the extensions.
func (n *Node) filesIn(dir string, extensions ...string) (files []string) {
	entries, err := sys.ReadDir(n.Root, n.inside(dir))
	n.noteListed(dir, err)
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && name[0] != '.' && (extensions == nil || slices.Contains(extensions, path.Ext(name))) {
			files = append(files, path.Join(dir, name))
		}
	}
	return slices.Sorted(slices.Values(files))
}

// tableRows splits a file such as hosts or fstab into the fields of its lines.
func tableRows(text []byte) (rows [][]string) {
	for line := range strings.Lines(sys.DecodeText(text)) {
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

// RunPath spells a path under /var/run as the one under /run that it is.
func RunPath(path string) string {
	if files.Within(path, "/var/run") {
		return strings.TrimPrefix(path, "/var")
	}
	return path
}

// IsPublic reports whether a file's mode lets every user read it.
func (n *Node) IsPublic(file string) bool {
	info, err := os.Stat(n.Locate(file))
	return err == nil && info.Mode()&0o004 != 0
}

// Kubeconfig reads one of the node's kubeconfigs, once: many rules ask for each.
func (n *Node) Kubeconfig(path string) (*pki.Context, error) {
	if n.kubeconfigs[path] == nil {
		n.kubeconfigs[path] = sync.OnceValues(func() (*pki.Context, error) {
			text, err := n.ReadFile(path)
			if err != nil {
				return nil, err
			}
			return pki.ParseKubeconfig(path, text)
		})
	}
	return n.kubeconfigs[path]()
}

// KubeconfigName returns the kubeconfig of a client of the apiserver, by the name that it opens, or "".
func (n *Node) KubeconfigName(s *Service) string {
	if s.Role != Scheduler || s.Path("config") == "" {
		return s.Flags.Get("kubeconfig")
	}
	var config struct {
		Connection struct{ Kubeconfig string } `yaml:"clientConnection"`
	}
	_ = n.ReadYAML(s.Path("config"), &config) // the check of that file says what is wrong with it
	return cmp.Or(config.Connection.Kubeconfig, s.Flags.Get("kubeconfig"))
}

// KubeconfigOf returns the host's path of that kubeconfig, or "".
func (n *Node) KubeconfigOf(s *Service) string { return s.HostPath(n.KubeconfigName(s)) }
