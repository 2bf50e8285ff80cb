package containerd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"readygate/gate/textfile"
	"readygate/units/cri"
)

const nriPlugin = "io.containerd.nri.v1.nri"

type nriSettings struct {
	Disable            *bool  `toml:"disable"`
	DisableConnections *bool  `toml:"disable_connections"`
	SocketPath         string `toml:"socket_path"`
	PluginPath         string `toml:"plugin_path"`
	Validator          struct {
		Enable      *bool `toml:"enable"`
		RejectHooks *bool `toml:"reject_oci_hook_adjustment"`
	} `toml:"default_validator"`
}

type configFile struct {
	Imports  []string `toml:"imports"`
	Disabled []string `toml:"disabled_plugins"`
	GRPC     struct {
		Address string `toml:"address"`
	} `toml:"grpc"`
	Plugins struct {
		NRI nriSettings `toml:"io.containerd.nri.v1.nri"`
	} `toml:"plugins"`
}

// A config is what all of containerd's files say together.
type config struct {
	Socket     string
	NRI        nriSettings
	switchIn   string // the file whose "disable" counts, or would
	disabledIn string // the file that has NRI in disabled_plugins
	rejectIn   string // the file whose "reject_oci_hook_adjustment" counts
}

func isTrue(setting *bool) bool { return setting != nil && *setting }

func defaults() config {
	return config{Socket: cri.DefaultSocket, NRI: nriSettings{SocketPath: "/run/nri/nri.sock", PluginPath: "/opt/nri/plugins"}}
}

func (c config) runtime() Runtime {
	r := Runtime{Socket: c.Socket, PluginDir: c.NRI.PluginPath, PluginSocket: c.NRI.SocketPath}
	if isTrue(c.NRI.DisableConnections) {
		r.PluginSocket = ""
	}
	return r
}

// readConfig follows imports as containerd does: a later file wins.
func readConfig(root, first string) (config, error) {
	c := defaults()
	c.switchIn = first
	files := []string{first}
	for i := 0; i < len(files); i++ {
		path := files[i]
		text, err := textfile.Read(root, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return c, err
		}
		var file configFile
		if err := toml.Unmarshal(text, &file); err != nil {
			if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
				line, _ := bad.Position()
				return c, fmt.Errorf("%s:%d: %w", path, line, err)
			}
			return c, fmt.Errorf("%s: %w", path, err)
		}
		c.merge(path, file)
		for _, pattern := range file.Imports {
			for _, match := range expand(root, filepath.Dir(path), pattern) {
				if !slices.Contains(files, match) {
					files = append(files, match)
				}
			}
		}
	}
	return c, nil
}

func (c *config) merge(path string, file configFile) {
	nri := file.Plugins.NRI
	c.Socket = cmp.Or(file.GRPC.Address, c.Socket)
	c.NRI.Disable = cmp.Or(nri.Disable, c.NRI.Disable)
	c.NRI.DisableConnections = cmp.Or(nri.DisableConnections, c.NRI.DisableConnections)
	c.NRI.SocketPath = cmp.Or(nri.SocketPath, c.NRI.SocketPath)
	c.NRI.PluginPath = cmp.Or(nri.PluginPath, c.NRI.PluginPath)
	c.NRI.Validator.Enable = cmp.Or(nri.Validator.Enable, c.NRI.Validator.Enable)
	if nri.Validator.RejectHooks != nil {
		c.NRI.Validator.RejectHooks, c.rejectIn = nri.Validator.RejectHooks, path
	}
	if nri.Disable != nil {
		c.switchIn = path
	}
	if slices.Contains(file.Disabled, nriPlugin) {
		c.disabledIn = path
	}
}

// expand returns the files that an import names, in order.
func expand(root, dir, pattern string) []string {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(dir, pattern)
	}
	pattern = filepath.Clean(pattern)
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	var matches []string
	for _, parent := range expand(root, "/", filepath.Dir(pattern)) {
		entries, _ := textfile.ReadDir(root, parent) // as for containerd, what cannot be listed has no match
		for _, entry := range entries {
			if ok, _ := filepath.Match(filepath.Base(pattern), entry.Name()); ok {
				matches = append(matches, filepath.Join(parent, entry.Name()))
			}
		}
	}
	slices.Sort(matches)
	return matches
}
