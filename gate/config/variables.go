package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/textfile"
)

const hostnameVariable = "HOSTNAME"

// errReported stands for a fault that follows from one already reported.
var errReported = errors.New("already reported")

// variables are what ${NAME} can stand for. The process's environment is not
// among them, so that the daemon and every command see the same config.
type variables struct {
	root       string
	readFile   func(path string) ([]byte, error)
	standIn    string // for a hostname that is not known
	defined    map[string]assignment
	files      int
	paths      []string // of those that were read
	restored   bool     // defined comes from a copy, and no env file is read
	incomplete bool     // an env file could not be read
	inSecret   bool     // the value being expanded is a secret

	used     map[string]string
	secrets  map[string]string // name by value
	hostname string            // once used
	added    int               // bytes
	unset    int               // how many references had no variable
}

// An assignment is a variable's value in an env file.
type assignment struct {
	value string
	at    gate.Position
	// fault says why the value cannot be trusted. It is an error only if the
	// variable is used, since env files are written for other programs.
	fault string
}

func (v *variables) restore(values map[string]string) {
	v.restored = true
	for name, value := range values {
		v.defined[name] = assignment{value: value}
	}
}

// envFiles reads the files that one env_files key lists. A later assignment wins.
func (d *decoder) envFiles(n *yaml.Node) {
	v := &d.vars
	if v.restored {
		return
	}
	for _, member := range items(n) {
		text, ok := d.text(keyEnvFiles, member)
		if !ok {
			continue
		}
		if v.files++; v.files > maxEnvFiles {
			d.fail(member, "%s: more than the limit of %d files", keyEnvFiles, maxEnvFiles)
			return
		}
		name, optional := strings.CutPrefix(text, "-")
		path, err := d.path(name)
		if err != nil {
			d.fail(member, "%s: %v", keyEnvFiles, err)
			continue
		}
		if err := v.read(path); err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
			d.errs.envMissing = d.errs.envMissing || errors.Is(err, fs.ErrNotExist)
			d.fail(member, "%s: %v", keyEnvFiles, err)
		}
	}
}

func (v *variables) read(path string) error {
	shown := filepath.Join(v.root, path)
	raw, err := v.readFile(path)
	if err != nil {
		return err
	}
	v.paths = append(v.paths, shown)
	text, err := cleanText(raw)
	if err != nil {
		return textfile.Named(shown, err)
	}
	for _, a := range textfile.ParseEnv(text) {
		set := assignment{value: a.Value, at: gate.Position{File: shown, Line: a.Line}, fault: a.Ambiguous}
		if a.Unclosed {
			return fmt.Errorf("%s: the value of %s has a quote that is not closed", set.at, a.Name)
		}
		if strings.ContainsRune(a.Value, utf8.RuneError) || pasteDamage(a.Unquoted) != "" {
			set.fault = "has a curly quote, a non-breaking space or a byte that is not UTF-8; type it again"
		}
		v.defined[a.Name] = set
	}
	return nil
}

// expand replaces each ${NAME} with its value and each $$ with $.
func (v *variables) expand(text string) (string, error) {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		if !found && b.Len() == 0 {
			return text, nil
		}
		b.WriteString(before)
		switch {
		case !found:
			return b.String(), nil
		case strings.HasPrefix(after, "{"):
			name, rest, closed := strings.Cut(after[1:], "}")
			if !closed || !textfile.IsVariableName(name) {
				return "", errors.New(`want ${NAME}, with only letters, digits and "_" in the braces; write $$ for a "$" itself`)
			}
			value, err := v.lookup(name)
			if err != nil {
				return "", err
			}
			if v.added += len(value); v.added > maxExpandedBytes {
				return "", fmt.Errorf("variables add more than the limit of %d MiB to the config", maxExpandedBytes>>20)
			}
			b.WriteString(value)
			text = rest
		case after != "" && (textfile.IsVariableName(after[:1]) || after[0] == '('):
			return "", errors.New(`write a variable with braces, as in ${HOSTNAME}, or $$ for a "$" itself`)
		default:
			b.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
		}
	}
}

func (v *variables) lookup(name string) (string, error) {
	found, ok := v.defined[name]
	switch {
	case ok && found.fault != "":
		return "", fmt.Errorf("${%s}, set at %s, %s", name, found.at, found.fault)
	case ok && strings.TrimSpace(found.value) == "":
		// "/pki/${NODE}" would become a check of the directory.
		return "", fmt.Errorf("${%s} is empty; it is set at %s", name, found.at)
	case ok:
		v.use(name, found.value)
		return found.value, nil
	case name == hostnameVariable:
		return v.host()
	case v.incomplete:
		return "", errReported
	}
	if v.unset++; v.unset <= maxErrors {
		known := append(slices.Sorted(maps.Keys(v.defined)), hostnameVariable)
		if near, ok := option.Nearest(name, known); ok {
			return "", fmt.Errorf("${%s} is not set; did you mean ${%s}?", name, near)
		}
	}
	return "", fmt.Errorf("${%s} is not set; variables come from env_files, never from the environment", name)
}

func (v *variables) use(name, value string) {
	if v.used == nil {
		v.used, v.secrets = map[string]string{}, map[string]string{}
	}
	v.used[name] = value
	// A shorter value would be found in words that have nothing to do with it.
	if len(value) >= 4 && (v.inSecret || soundsSecret(name)) && value[0] != '/' {
		v.secrets[value] = name
	}
}

func soundsSecret(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc([]string{"PASS", "SECRET", "TOKEN", "KEY", "CREDENTIAL"}, func(s string) bool { return strings.Contains(name, s) })
}

// hideSecrets puts ${NAME} back in place of each secret value in text.
func (v *variables) hideSecrets(text string) string {
	var found []string
	for value := range v.secrets {
		if strings.Contains(text, value) || strings.Contains(text, escaped(value)) {
			found = append(found, value)
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, value := range found {
		name := "${" + v.secrets[value] + "}"
		text = strings.NewReplacer(value, name, escaped(value), name).Replace(text)
	}
	return text
}

func escaped(value string) string {
	quoted := strconv.Quote(value)
	return quoted[1 : len(quoted)-1]
}

func (v *variables) host() (string, error) {
	if v.hostname != "" {
		return v.hostname, nil
	}
	name, err := textfile.Hostname(v.root)
	if name = cmp.Or(name, v.standIn); name == "" {
		return "", fmt.Errorf("${%s} is not known: %w", hostnameVariable, err)
	}
	v.hostname = name
	return name, nil
}
