package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/gate/config"
	"readygate/gate/host"
	"readygate/units/dropin"
)

// A rootDir is the tree that --root names. It is empty for this host.
type rootDir string

func defineRoot(flags *pflag.FlagSet) *rootDir {
	var root rootDir
	cmdline.Var(flags, &root, "root", func(text string) (rootDir, error) {
		if info, err := os.Stat(text); err != nil {
			return "", err
		} else if !info.IsDir() {
			return "", fmt.Errorf("%s is not a directory", text)
		}
		dir, err := filepath.Abs(text)
		return rootDir(strings.TrimSuffix(dir, "/")), err
	}, "work on the node whose files are under `DIR`, such as an image")
	return &root
}

// inside returns a path of this host as the node would see it, if it can.
func (r rootDir) inside(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, string(r)+"/")
	return "/" + rest, ok
}

func (r rootDir) has(path string) bool {
	_, err := os.Lstat(string(r) + path)
	return err == nil
}

// loadUnder reads the node's config. One that the user named may be inside the tree or outside.
func (a *app) loadUnder(root rootDir) (*config.Config, error) {
	path := a.paths.Config
	if !a.configGiven || root.has(path) {
		path = string(root) + path
	}
	cfg, err := host.LoadUnder(string(root), path)
	if err != nil {
		return nil, badConfig(err)
	}
	return cfg, nil
}

// dropinOptions says how a held unit is to call this very readygate, with the same paths.
func (a *app) dropinOptions(root rootDir, cfg *config.Config, binary string) (dropin.Options, error) {
	opts := dropin.Options{Root: string(root), Binary: binary}
	if binary == "" {
		self, err := executable()
		if err != nil {
			return opts, fmt.Errorf("cannot tell where readygate is; give --binary: %w", err)
		}
		opts.Binary = root.binary(self)
	}
	defaults := host.Defaults()
	if path, ok := root.inside(cfg.Path); ok && path != defaults.Config {
		opts.Flags = append(opts.Flags, "--config", path)
	}
	if a.paths.RuntimeDir != defaults.RuntimeDir && root == "" {
		opts.Flags = append(opts.Flags, "--runtime-dir", a.paths.RuntimeDir)
	}
	if a.paths.StateDir != defaults.StateDir && root == "" {
		opts.Flags = append(opts.Flags, "--state-dir", a.paths.StateDir)
	}
	return opts, nil
}

// executable is os.Executable, but works also in an image build's chroot, which has no /proc.
func executable() (string, error) {
	path, err := os.Executable()
	if err == nil {
		return path, nil
	}
	if path, err = exec.LookPath(os.Args[0]); err != nil {
		return "", err
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// binary returns where the node has readygate, given where this one is.
func (r rootDir) binary(self string) string {
	if path, ok := r.inside(self); ok {
		return path
	}
	for _, path := range []string{self, "/usr/bin/readygate", "/usr/local/bin/readygate"} {
		if r.has(path) {
			return path
		}
	}
	return self
}
