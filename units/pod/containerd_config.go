package pod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"readygate/gate"
	"readygate/gate/sys"
)

const nriPlugin = "io.containerd.nri.v1.nri"

// A containerdConfig is what all of containerd's files say together.
type containerdConfig struct {
	Imports  []string
	Disabled []string `toml:"disabled_plugins"`
	GRPC     struct{ Address string }
	Plugins  struct {
		GRPC struct{ Address string } `toml:"io.containerd.server.v1.grpc"` // from the config's version 4
		NRI  struct {
			Disable            bool
			DisableConnections bool   `toml:"disable_connections"`
			SocketPath         string `toml:"socket_path"`
			PluginPath         string `toml:"plugin_path"`
			Validator          struct {
				Enable      bool
				RejectHooks bool `toml:"reject_oci_hook_adjustment"`
			} `toml:"default_validator"`
		} `toml:"io.containerd.nri.v1.nri"`
	}

	files      []string
	switchIn   string // the file whose "disable" counts, or would
	disabledIn string // the file that has NRI in disabled_plugins
	rejectIn   string // the file whose "reject_oci_hook_adjustment" counts
}

// readConfig follows imports as containerd does: a later file wins.
func readConfig(root, first string, nriByDefault bool) (containerdConfig, error) {
	c := containerdConfig{files: []string{first}, switchIn: first}
	c.Plugins.NRI.Disable = !nriByDefault
	for i := 0; i < len(c.files); i++ {
		path, before := c.files[i], c.Plugins.NRI
		c.Imports, c.Disabled = nil, nil
		if err := readTOML(root, path, &c); err != nil {
			return c, err
		}
		if c.Plugins.NRI.Disable != before.Disable {
			c.switchIn = path
		}
		if c.Plugins.NRI.Validator.RejectHooks != before.Validator.RejectHooks {
			c.rejectIn = path
		}
		if slices.Contains(c.Disabled, nriPlugin) {
			c.disabledIn = path
		}
		for _, pattern := range c.Imports {
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(path), pattern)
			}
			matches, _ := fs.Glob(os.DirFS(cmp.Or(root, "/")), filepath.Clean(pattern)[1:]) // a bad pattern matches nothing
			for _, match := range matches {
				c.files = gate.AppendNew(c.files, "/"+match)
			}
		}
	}
	return c, nil
}

// readTOML changes in config only what the file sets, if there is one.
func readTOML(root, path string, config any) error {
	text, err := sys.ReadFile(root, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := toml.Unmarshal(text, config); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := bad.Position()
			path = fmt.Sprint(path, ":", line)
		}
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
