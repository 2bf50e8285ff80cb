package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/host"
	"readygate/gate/config"
	"readygate/units/install"
)

// A rootDir is the tree that --root names. It is empty for this host.
type rootDir string

func (a *app) defineRoot(flags *pflag.FlagSet) {
	cmdline.Var(flags, &a.root, "root", func(text string) (rootDir, error) {
		if info, err := os.Stat(text); err != nil {
			return "", err
		} else if !info.IsDir() {
			return "", fmt.Errorf("%s is not a directory", text)
		}
		dir, err := filepath.Abs(text)
		return rootDir(strings.TrimSuffix(dir, "/")), err
	}, "work on the node whose files are under `DIR`, such as an image")
}

func (a *app) defineBinary(flags *pflag.FlagSet) {
	cmdline.Var(flags, &a.binary, "binary", func(path string) (string, error) {
		if !filepath.IsAbs(path) {
			return "", errors.New("systemd needs an absolute path")
		}
		return path, nil
	}, "the `FILE` that drop-ins run (default: where this readygate is)")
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

// loadUnderRoot reads the node's config. One that the user named may be inside the tree or outside.
func (a *app) loadUnderRoot() (*config.Config, error) {
	path := a.paths.Config
	if !a.configGiven || a.root.has(path) {
		path = string(a.root) + path
	}
	return a.paths.LoadUnder(string(a.root), path)
}

// dropinOptions says how a held unit is to call this very readygate, with the config at path and the same directories.
func (a *app) dropinOptions(path string) (opts install.Options, err error) {
	if opts.Root, opts.Binary = string(a.root), a.binary; a.binary == "" {
		if opts.Binary, err = a.root.binary(); err != nil {
			return opts, fmt.Errorf("cannot tell where readygate is; give --binary: %w", err)
		}
	}
	defaults := host.Defaults()
	if path, ok := a.root.inside(path); ok && path != defaults.Config {
		opts.Flags = append(opts.Flags, "--config", path)
	}
	if a.paths.RuntimeDir != defaults.RuntimeDir && a.root == "" {
		opts.Flags = append(opts.Flags, "--runtime-dir", a.paths.RuntimeDir)
	}
	if a.paths.StateDir != defaults.StateDir && a.root == "" {
		opts.Flags = append(opts.Flags, "--state-dir", a.paths.StateDir)
	}
	return opts, nil
}

// binary returns where the node has readygate.
func (r rootDir) binary() (string, error) {
	self, err := os.Executable()
	if err != nil { // an image build's chroot has no /proc
		if self, err = exec.LookPath(os.Args[0]); err == nil {
			self, err = filepath.Abs(self)
		}
		if err == nil {
			self, err = filepath.EvalSymlinks(self)
		}
	}
	if path, ok := r.inside(self); ok {
		return path, nil
	}
	places := []string{self, "/usr/bin/readygate", "/usr/local/bin/readygate"}
	return places[max(0, slices.IndexFunc(places, r.has))], err
}
