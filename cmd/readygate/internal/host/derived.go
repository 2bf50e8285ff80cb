package host

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"readygate/cmd/readygate/internal/derive"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/sys"
)

const (
	// deriveTimeout is ample on a busy node, yet an end to a dead disk.
	deriveTimeout = 10 * time.Second
	memoryFile    = "control-plane.json"
)

// A derivation is a config with the gates that control_plane stood for at one moment.
type derivation struct {
	config   *config.Config
	paths    []string                   // an edit of one of these may change the gates
	launches map[gate.Unit]*gate.Launch // the starts that were judged in place of their files
	memory   []byte                     // for the next derivation
	err      error                      // why the node could not be read; the derived gates are then absent
}

// Derive returns cfg, which may be nil, with the gates that control_plane stands
// for on the node under root. With no stateDir it knows of no manifest that is away.
func Derive(cfg *config.Config, root, stateDir string) *config.Config {
	return deriveOnce(cfg, root, stateDir).config
}

func deriveOnce(cfg *config.Config, root, stateDir string) derivation {
	if !derives(cfg) {
		return derivation{config: cfg}
	}
	return deriveGates(cfg, derive.Request{Root: root, Last: readMemory(root, stateDir)})
}

func derives(cfg *config.Config) bool { return cfg != nil && cfg.ControlPlane != nil }

// deriveGates is the one way from control_plane to gates.
func deriveGates(cfg *config.Config, req derive.Request) derivation {
	plane, loader := cfg.ControlPlane, Loader(req.Root)
	req.Programs, req.Observe, req.EtcdPrefix, req.Without = plane.Programs, plane.Observe, plane.EtcdPrefix, plane.Without
	d, err := sys.Within(deriveTimeout, "a file of the control plane", func() (derivation, error) {
		found, err := derive.Gates(req)
		if err != nil {
			return derivation{}, err
		}
		merged := loader.Merge(cfg, config.Derived{Config: found.Config, Notes: found.Notes, Covers: found.Covers})
		dropDeadlocks(merged, req.Root)
		for i, path := range found.Paths {
			found.Paths[i] = req.Root + path
		}
		return derivation{config: merged, paths: found.Paths, launches: req.Launches, memory: found.Memory}, nil
	})
	if err != nil {
		d.err = fmt.Errorf("cannot derive the control plane's gates: %w", err)
		why := gate.OneLine(d.err.Error())
		d.config = loader.Merge(cfg, config.Derived{Unknown: why, Covers: cfg.Covers, Notes: []gate.Note{{Kind: gate.CannotTell, Text: why}}})
	}
	return d
}

// readMemory returns what derive last kept of the programs, if this user may read it.
func readMemory(root, stateDir string) []byte {
	if stateDir == "" {
		return nil
	}
	memory, _ := sys.Within(sys.DiskTimeout, stateDir, func() ([]byte, error) { return os.ReadFile(filepath.Join(root, stateDir, memoryFile)) }) //nolint:gosec // readygate's own
	return memory
}
