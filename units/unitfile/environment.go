package unitfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
	"readygate/gate/textfile"
)

const maxEnvironmentFiles = 64

// A Variable is a value and the line that set it.
type Variable struct {
	Value  string
	Source gate.Position
}

// An Environment maps names to variables.
type Environment map[string]Variable

// Environment returns what Environment=, then EnvironmentFile=, then
// UnsetEnvironment= make. The error names the files that could not be read,
// except missing ones marked with "-"; the rest is returned even then.
func (u *Unit) Environment() (Environment, error) {
	env := Environment{}
	for _, s := range u.List("Service", "Environment") {
		words, err := splitWords(s.Value, cEscape)
		if err != nil {
			words = words[:len(words)-1]
		}
		for _, w := range words {
			if name, value, ok := strings.Cut(u.ExpandSpecifiers(w.text), "="); ok && textfile.IsVariableName(name) {
				env[name] = Variable{value, s.Source}
			}
		}
	}
	var faults []error
	read := 0
	for _, s := range u.List("Service", "EnvironmentFile") {
		pattern, optional := strings.CutPrefix(u.ExpandSpecifiers(s.Value), "-")
		for _, path := range u.tree.glob(pattern) {
			if read++; read > maxEnvironmentFiles {
				return env, fmt.Errorf("%s: more than the limit of %d environment files", s.Source, maxEnvironmentFiles)
			}
			text, err := textfile.Read(u.tree.root, path)
			if err != nil && (!optional || !textfile.Absent(err)) {
				faults = append(faults, fmt.Errorf("%s: EnvironmentFile=: %w", s.Source, err))
			}
			for _, a := range textfile.ParseEnv(strings.ReplaceAll(string(text), "\r\n", "\n")) {
				if !a.Exported {
					env[a.Name] = Variable{a.Value, gate.Position{File: path, Line: a.Line}}
				}
			}
		}
	}
	for _, s := range u.List("Service", "UnsetEnvironment") {
		for _, word := range u.Words(s) {
			if name, value, exact := strings.Cut(word, "="); !exact || env[name].Value == value {
				delete(env, name)
			}
		}
	}
	return env, errors.Join(faults...)
}

// glob expands wildcards in a path's last part. Without a match it returns the pattern.
func (t *Tree) glob(pattern string) []string {
	dir, base := filepath.Split(pattern)
	if !strings.ContainsAny(base, "*?[") {
		return []string{pattern}
	}
	entries, _ := textfile.ReadDir(t.root, dir) // reading the pattern itself reports the fault
	var paths []string
	for _, entry := range entries {
		if ok, _ := filepath.Match(base, entry.Name()); ok && (entry.Name()[0] != '.' || base[0] == '.') {
			paths = append(paths, dir+entry.Name())
		}
	}
	if len(paths) == 0 {
		return []string{pattern}
	}
	slices.Sort(paths)
	return paths
}
