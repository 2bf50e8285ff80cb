// Package config turns YAML files and one-off flags into validated gates.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"readygate/gate"
	"readygate/gate/cluster"
	"readygate/gate/option"
)

// The limits, which docs/reference/limits.md states.
const (
	maxTotalBytes    = 4 << 20
	maxFiles         = 1000
	maxEnvFiles      = 32
	maxValues        = 500_000  // keys and values, with aliases written out
	maxExpandedBytes = 16 << 20 // their text; and apart from that, the text that variables add
	maxGates         = 2000
	maxChecks        = 10_000
	maxErrors        = 20
)

// A Config is a set of gates that has passed every test that needs no I/O.
type Config struct {
	Path    string
	Gates   []gate.Gate     // the derived ones, then the rest in file order
	Cluster *cluster.Config // nil if it is neither given nor derived
	Sources Sources

	// ControlPlane is nil without the key. With it, the derived gates are absent until Merge.
	ControlPlane *ControlPlane
	Notes        []gate.Note
	Covers       []gate.Unit // to be hooked even while no gate holds them

	written *written
	derived map[gate.Name]bool
}

// written is what the files themselves say.
type written struct {
	drafts  []*draft
	byName  map[gate.Name]*draft
	cluster *cluster.Config
	named   []gate.Name // the names in use that control_plane may supply
}

// Equal reports whether two configs, which may be nil, have the same sources and came to the same gates.
func (c *Config) Equal(other *Config) bool {
	return c == other || c != nil && other != nil && reflect.DeepEqual(c.comparable(), other.comparable())
}

// comparable leaves out the probes, which change as they run. Their fingerprints stand for them.
func (c *Config) comparable() Config {
	bare := *c
	bare.written, bare.Gates = nil, slices.Clone(c.Gates)
	for i, g := range bare.Gates {
		checks := slices.Clone(g.Checks)
		for j := range checks {
			checks[j].Probe, checks[j].Redact = nil, nil
		}
		bare.Gates[i].Checks = checks
	}
	return bare
}

// Names returns the gates' names, sorted. A nil Config has none.
func (c *Config) Names() []gate.Name {
	if c == nil {
		return nil
	}
	return slices.Sorted(slices.Values(gate.Names(c.Gates)))
}

// HostRenamed reports whether the gates were made for a name that the host no longer has.
func (c *Config) HostRenamed() bool {
	name, err := os.Hostname()
	return c.Sources.Hostname != "" && err == nil && name != c.Sources.Hostname
}

const sourcesVersion = 1

// Sources is everything that a Config was made from. As JSON it is the last
// good copy. It may hold secrets.
type Sources struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	Files   []File `json:"files"`
	// Variables holds those of the env files' variables that the gates use.
	Variables map[string]string `json:"variables,omitempty"`
	// Private names those that came from a file that other users may not read.
	Private []string `json:"private,omitempty"`
	// Hostname is empty unless the config uses it.
	Hostname string `json:"hostname,omitempty"`
}

// Match reports whether the config files at path are still these. It leaves env files out.
func (s Sources) Match(path string) bool {
	files, err := readFiles(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	return slices.EqualFunc(files, s.Files, func(a, b File) bool { return a.Name == b.Name && bytes.Equal(a.Text, b.Text) })
}

// A File is a config file as it was read.
type File struct {
	Name string `json:"name"`
	Text []byte `json:"text"`
}

// A Loader reads configs. The errors that it finds in one are an *Errors.
type Loader struct {
	Kinds     []option.Kind
	Derivable Derivable
	// Root, if set, is the directory under which env_files and /etc/hostname are read.
	Root string
	// For a node that is yet to be made: what reads an env file, and the name for an image that has none.
	ReadEnvFile func(path string) ([]byte, error)
	Hostname    string
}

// Load reads the file at path and those in conf.d beside it. The error is
// fs.ErrNotExist only if neither has a file.
func (l Loader) Load(path string) (*Config, error) {
	files, err := readFiles(path)
	if err != nil {
		return nil, err
	}
	d := l.newDecoder()
	config, err := d.config(path, files)
	if err != nil {
		d.faults.public = !slices.ContainsFunc(files, func(f File) bool { return isPrivate(f.Name) }) && !slices.ContainsFunc(d.vars.paths, isPrivate)
	}
	return config, err
}

// Parse reads one file's text. It does read that file's env_files.
func (l Loader) Parse(name string, text []byte) (*Config, error) {
	return l.ParseFiles(name, []File{{Name: name, Text: text}})
}

// ParseFiles is Load for files that are not on disk.
func (l Loader) ParseFiles(path string, files []File) (*Config, error) {
	return l.newDecoder().config(path, files)
}

// Restore makes a config again from its sources alone, for the host's present name.
func (l Loader) Restore(sources Sources) (*Config, error) {
	if sources.Version != sourcesVersion {
		return nil, fmt.Errorf("the copy of the config has version %d, want %d", sources.Version, sourcesVersion)
	}
	d := l.newDecoder()
	d.vars.restored = true
	for name, value := range sources.Variables {
		d.vars.defined[name] = assignment{value: value, private: slices.Contains(sources.Private, name)}
	}
	return d.config(sources.Path, sources.Files)
}

func (d *decoder) config(path string, files []File) (*Config, error) {
	d.sources.Path, d.sources.Files = path, files
	var sections []section
	for _, file := range files {
		d.file = file.Name
		for _, document := range d.documents(file.Text) {
			sections = append(sections, d.topLevel(document)...)
		}
	}
	// A gate or a variable in a file that could not be parsed would be reported as missing.
	parsed := d.failures == 0

	d.readSections(sections, "env_files", d.envFiles)
	d.vars.incomplete = d.failures > 0
	d.readSections(sections, "control_plane", d.controlPlane)
	d.readSections(sections, "gates", d.gates)
	if parsed && !d.gaveUp {
		d.link()
		d.readSections(sections, "cluster", d.clusterKey)
	}
	if err := d.err(); err != nil {
		return nil, err
	}

	config := &Config{Path: path, Gates: d.finished(), Cluster: d.cluster, Sources: d.sources, ControlPlane: d.plane, written: new(d.written)}
	if d.plane != nil {
		return d.Merge(config, Derived{Unknown: "the node has not been read yet"}), nil
	}
	return config, nil
}
