package unitfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate/sys"
)

const maxEnvironmentFiles = 64

var errTooManyFiles = fmt.Errorf("more than the limit of %d environment files", maxEnvironmentFiles)

// An Environment has the values of variables, by their names.
type Environment = map[string]string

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
			if name, value, ok := strings.Cut(u.ExpandSpecifiers(w.text), "="); ok && sys.IsVariableName(name) {
				env[name] = value
			}
		}
	}
	var faults []error
	for i, s := range u.List("Service", "EnvironmentFile") {
		if i == maxEnvironmentFiles {
			return env, fmt.Errorf("%s: %w", s.Source, errTooManyFiles)
		}
		pattern, optional := strings.CutPrefix(u.ExpandSpecifiers(s.Value), "-")
		read, err := ReadEnvironment(u.tree.root, pattern)
		if maps.Copy(env, read); err != nil && (!optional || !sys.Absent(err)) {
			faults = append(faults, fmt.Errorf("%s: EnvironmentFile=: %w", s.Source, err))
		}
	}
	for _, s := range u.List("Service", "UnsetEnvironment") {
		for _, word := range u.Words(s) {
			if name, value, exact := strings.Cut(word, "="); !exact || env[name] == value {
				delete(env, name)
			}
		}
	}
	return env, errors.Join(faults...)
}

// ReadEnvironment reads the files of one EnvironmentFile=, as far as it can.
func ReadEnvironment(root, pattern string) (env Environment, fault error) {
	env = Environment{}
	for i, path := range glob(root, pattern) {
		if i == maxEnvironmentFiles {
			return env, errTooManyFiles
		}
		text, err := sys.ReadFile(root, path)
		fault = cmp.Or(fault, err)
		for _, a := range sys.ParseEnv(strings.ReplaceAll(string(text), "\r\n", "\n")) {
			if !a.Exported {
				env[a.Name] = a.Value
			}
		}
	}
	return env, fault
}

// glob expands wildcards in a path's last part. Without a match it returns the pattern.
func glob(root, pattern string) (paths []string) {
	if dir, base := filepath.Split(pattern); strings.ContainsAny(base, "*?[") {
		entries, _ := sys.ReadDir(root, dir) // reading the pattern itself reports the fault
		for _, entry := range entries {
			if ok, _ := filepath.Match(base, entry.Name()); ok && (entry.Name()[0] != '.' || base[0] == '.') {
				paths = append(paths, dir+entry.Name())
			}
		}
	}
	if paths == nil {
		return []string{pattern}
	}
	return slices.Sorted(slices.Values(paths))
}
