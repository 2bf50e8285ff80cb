package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"readygate/cmd/readygate/internal/derive"
	"readygate/gate/config"
	"readygate/gate/sys"
	"readygate/probes"
	"readygate/units"
	"readygate/units/pod"
	"readygate/units/systemd"
)

// Paths are the three places that every command knows. They are absolute.
type Paths struct {
	Config     string
	RuntimeDir string
	StateDir   string
}

// Defaults returns the paths of a packaged readygate.
func Defaults() Paths {
	return Paths{Config: "/etc/readygate/config.yaml", RuntimeDir: "/run/readygate", StateDir: "/var/lib/readygate"}
}

// Runtimes returns what runs this node's units and pods. With nil it makes its own client of systemd.
func (p Paths) Runtimes(manager *systemd.Manager) units.Runtimes {
	return units.Runtimes{Services: p.Services(manager), Pods: &pod.Runtime{Config: p.Config, DefaultConfig: Defaults().Config}}
}

// Services is the part of Runtimes that is systemd's.
func (p Paths) Services(manager *systemd.Manager) units.Services {
	if manager == nil {
		manager = systemd.NewManager()
	}
	return units.Services{Manager: manager, Config: p.Config, DefaultConfig: Defaults().Config}
}

// Loader returns a config loader that knows every kind of check.
func Loader(root string) config.Loader {
	return config.Loader{Kinds: probes.Kinds(), Root: root, Derivable: config.Derivable{Programs: derive.ProgramNames(), Gates: derive.GateNames()}}
}

// errBlank is the error of a config with nothing in it, which is more often a
// write cut short than a wish for no gates.
var errBlank = errors.New(`is empty; for no gates, write "gates: {}"`)

// IsAbsent reports whether an error of Load means that no one has written a config.
func IsAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errBlank) }

// Load reads the config on disk, with the gates that control_plane stands for now.
func (p Paths) Load() (*config.Config, error) { return p.LoadUnder("", p.Config) }

// LoadUnder is Load for the config at path, and the node whose files are under root.
func (p Paths) LoadUnder(root, path string) (*config.Config, error) {
	cfg, err := read(root, path)
	if err != nil {
		return nil, err
	}
	d := deriveOnce(cfg, root, p.StateDir)
	if d.err != nil {
		return nil, d.err
	}
	return d.config, nil
}

// read reads the files alone.
func read(root, path string) (*config.Config, error) {
	// Long enough for the largest config on a busy machine, yet an end to a dead disk.
	cfg, err := sys.Within(5*sys.DiskTimeout, path, func() (*config.Config, error) { return Loader(root).Load(path) })
	if err == nil && !slices.ContainsFunc(cfg.Sources.Files, hasText) {
		return nil, fmt.Errorf("%s %w", path, errBlank)
	}
	return cfg, err
}

func hasText(file config.File) bool { return len(bytes.TrimSpace(file.Text)) > 0 }

// LoadOrLastGood reads the config on disk or, if that is refused, the daemon's
// last good copy. With both a config and an error, it is the copy.
func (p Paths) LoadOrLastGood() (*config.Config, error) {
	cfg, refused := p.readOrLastGood()
	return Derive(cfg, "", p.StateDir), refused
}

func (p Paths) readOrLastGood() (*config.Config, error) {
	cfg, refused := read("", p.Config)
	if refused == nil {
		return cfg, nil
	}
	sources, err := sys.Within(sys.DiskTimeout, p.StateDir, func() (config.Sources, error) { return sys.ReadJSON[config.Sources](p.lastGood()) })
	if errors.Is(err, fs.ErrNotExist) || err == nil && sources.Path != p.Config {
		return nil, refused
	}
	if err == nil {
		cfg, err = Loader("").Restore(sources)
	}
	if err != nil {
		return nil, fmt.Errorf("the last good config cannot be used either: %s\n%w", err.Error(), refused)
	}
	return cfg, refused
}

// lastGood returns the place of this config's copy. The first config to use a
// state directory keeps the plain name, so a trial daemon replaces no other's copy.
func (p Paths) lastGood() string {
	plain := filepath.Join(p.StateDir, "last-good-config.json")
	if kept, err := sys.ReadJSON[config.Sources](plain); err != nil || kept.Path == p.Config {
		return plain
	}
	return filepath.Join(p.StateDir, fmt.Sprintf("last-good-config-%.6x.json", sha256.Sum256([]byte(p.Config))))
}
