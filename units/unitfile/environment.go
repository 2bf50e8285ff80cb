package unitfile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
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
			if name, value, ok := strings.Cut(u.ExpandSpecifiers(w.text), "="); ok && validVariable(name) {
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
			text, err := ReadFile(u.tree.root, path)
			if err != nil && (!optional || !absent(err)) {
				faults = append(faults, fmt.Errorf("%s: EnvironmentFile=: %w", s.Source, err))
			}
			maps.Copy(env, parseEnvironment(path, text))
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
	entries, _ := ReadDir(t.root, dir) // reading the pattern itself reports the fault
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

// parseEnvironment reads an EnvironmentFile=. As in systemd, it expands
// nothing, and a line that starts with "export" sets nothing.
func parseEnvironment(path string, text []byte) Environment {
	env := Environment{}
	rest := strings.ReplaceAll(string(text), "\r\n", "\n")
	for number := 1; rest != ""; {
		line, next, _ := strings.Cut(rest, "\n")
		if name, _, ok := strings.Cut(line, "="); ok && strings.IndexAny(strings.TrimLeft(name, whitespace), "#;") != 0 {
			var value string
			value, next = environmentValue(rest[len(name)+1:])
			if name = strings.Trim(name, whitespace); validVariable(name) {
				env[name] = Variable{value, gate.Position{File: path, Line: number}}
			}
		}
		number += strings.Count(rest[:len(rest)-len(next)], "\n")
		rest = next
	}
	return env
}

// environmentValue reads quoted pieces, then bare text up to the end of the line.
func environmentValue(text string) (value, rest string) {
	var out []byte
	for text = strings.TrimLeft(text, " \t"); text != "" && (text[0] == '"' || text[0] == '\''); {
		quote, i := text[0], 1
		for ; i < len(text) && text[i] != quote; i++ {
			if quote == '"' && text[i] == '\\' && i+1 < len(text) && strings.IndexByte("\"\\`$\n", text[i+1]) >= 0 {
				if i++; text[i] == '\n' {
					continue
				}
			}
			out = append(out, text[i])
		}
		text = strings.TrimLeft(text[min(i+1, len(text)):], " \t")
	}
	keep, i := len(out), 0
	for ; i < len(text) && text[i] != '\n'; i++ {
		escaped := text[i] == '\\'
		if escaped {
			if i++; i == len(text) || text[i] == '\n' {
				continue
			}
		}
		if out = append(out, text[i]); escaped || strings.IndexByte(whitespace, text[i]) < 0 {
			keep = len(out)
		}
	}
	return string(out[:keep]), text[min(i+1, len(text)):]
}

func validVariable(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && r != '_' })
}
