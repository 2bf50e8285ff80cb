package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/sys"
)

// errReported stands for a fault that follows from one already reported.
var errReported = errors.New("already reported")

// variables are what ${NAME} can stand for. The process's environment is not
// among them, so that the daemon and every command see the same config.
type variables struct {
	defined    map[string]assignment
	paths      []string // of the env files that were read
	restored   bool     // defined comes from a copy, and no env file is read
	incomplete bool     // an env file could not be read
	inSecret   bool     // the value being expanded is a secret
	secrets    secrets
	inCheck    secrets // those of the check being read
}

// An assignment is a variable's value in an env file.
type assignment struct {
	value   string
	at      gate.Position
	private bool
	// fault says why the value cannot be trusted. It is an error only if the
	// variable is used, since env files are written for other programs.
	fault string
}

// envFiles reads the files that one env_files key lists. A later assignment wins.
func (d *decoder) envFiles(n *yaml.Node) {
	if d.vars.restored {
		return
	}
	for _, member := range items(n) {
		if d.size.envFiles++; d.size.envFiles > maxEnvFiles {
			d.giveUp(member.Line, "env_files: more than the limit of %d files", maxEnvFiles)
		} else if text := d.text("env_files", member); text != "" {
			name, optional := strings.CutPrefix(text, "-")
			err := d.readEnvFile(name)
			if missing := errors.Is(err, fs.ErrNotExist); !missing || !optional {
				d.faults.envMissing = d.faults.envMissing || missing
				d.failIf(member.Line, "env_files", err)
			}
		}
	}
}

func (d *decoder) readEnvFile(name string) error {
	path, err := d.path(name)
	var raw []byte
	if err == nil && d.ReadEnvFile != nil {
		raw, err = d.ReadEnvFile(path)
	} else if err == nil {
		raw, err = sys.ReadFile(d.Root, path)
	}
	if err != nil {
		return err
	}
	shown := filepath.Join(d.Root, path)
	d.vars.paths = append(d.vars.paths, shown)
	text, err := cleanText(raw)
	if err != nil {
		return sys.Named(shown, err)
	}
	private := isPrivate(shown)
	for _, a := range sys.ParseEnv(text) {
		set := assignment{value: a.Value, at: gate.Position{File: shown, Line: a.Line}, fault: a.Ambiguous, private: private}
		if a.Unclosed {
			return fmt.Errorf("%s: the value of %s has a quote that is not closed", set.at, a.Name)
		}
		if strings.ContainsRune(a.Value, utf8.RuneError) || pasteDamage(a.Unquoted) != "" {
			set.fault = "has a curly quote, a non-breaking space or a byte that is not UTF-8; type it again"
		}
		d.vars.defined[a.Name] = set
	}
	return nil
}

// expand replaces each ${NAME} with its value and each $$ with $.
func (d *decoder) expand(text string) (string, error) {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		b.WriteString(before)
		switch {
		case !found:
			return b.String(), nil
		case strings.HasPrefix(after, "{"):
			name, rest, closed := strings.Cut(after[1:], "}")
			if !closed || !sys.IsVariableName(name) {
				return "", errors.New(`want ${NAME}, with only letters, digits and "_" in the braces; write $$ for a "$" itself`)
			}
			value, err := d.lookup(name)
			if err != nil {
				return "", err
			}
			if d.size.expanded += len(value); d.size.expanded > maxExpandedBytes {
				return "", fmt.Errorf("variables add more than the limit of %d MiB to the config", maxExpandedBytes>>20)
			}
			b.WriteString(value)
			text = rest
		case after != "" && (sys.IsVariableName(after[:1]) || after[0] == '('):
			return "", errors.New(`write a variable with braces, as in ${HOSTNAME}, or $$ for a "$" itself`)
		default:
			b.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
		}
	}
}

func (d *decoder) lookup(name string) (string, error) {
	switch found, ok := d.vars.defined[name]; {
	case ok && found.fault != "":
		return "", fmt.Errorf("${%s}, set at %s, %s", name, found.at, found.fault)
	case ok && strings.TrimSpace(found.value) == "":
		// "/pki/${NODE}" would become a check of the directory.
		return "", fmt.Errorf("${%s} is empty; it is set at %s", name, found.at)
	case ok:
		d.use(name, found)
		return found.value, nil
	case name == "HOSTNAME":
		return d.hostname()
	case d.vars.incomplete:
		return "", errReported
	case d.failures < maxErrors:
		if near, ok := option.Nearest(name, append(slices.Sorted(maps.Keys(d.vars.defined)), "HOSTNAME")); ok {
			return "", fmt.Errorf("${%s} is not set; did you mean ${%s}?", name, near)
		}
	}
	return "", fmt.Errorf("${%s} is not set; variables come from env_files, never from the environment", name)
}

// hostname is the same all through one config.
func (d *decoder) hostname() (string, error) {
	if d.sources.Hostname == "" {
		name, err := sys.Hostname(d.Root)
		if d.sources.Hostname = cmp.Or(name, d.Hostname); d.sources.Hostname == "" {
			return "", fmt.Errorf("${HOSTNAME} is not known: %w", err)
		}
	}
	return d.sources.Hostname, nil
}

var secretWords = []string{"PASS", "SECRET", "TOKEN", "KEY", "CREDENTIAL"}

// use keeps a variable for the last good copy, and notes whether its value must be hidden.
func (d *decoder) use(name string, set assignment) {
	if _, again := d.sources.Variables[name]; set.private && !again {
		d.sources.Private = append(d.sources.Private, name)
	}
	d.sources.Variables[name] = set.value
	v := &d.vars
	soundsSecret := slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(strings.ToUpper(name), word) })
	credential := (v.inSecret || soundsSecret) && set.value[0] != '/' || v.secrets[set.value].credential
	// A shorter value would be found in words that have nothing to do with it.
	if len(set.value) >= 4 && (set.private || credential) {
		v.secrets[set.value] = secret{name, credential}
		v.inCheck[set.value] = v.secrets[set.value]
	}
}

// A secret is a variable whose value other users may not learn. A credential's is shown to no one.
type secret struct {
	name       string
	credential bool
}

// secrets are known by their values.
type secrets map[string]secret

// redact is for what a check says. The rest of that may be a command for root to run, so it is marked and not rewritten.
func (s secrets) redact(text string) string {
	if text = s.hide(text, false); s.hide(text, true) != text {
		return gate.Secret(text)
	}
	return text
}

// hide puts ${NAME} in place of the credentials in text, or of all values, also as quoting and URLs rewrite them.
func (s secrets) hide(text string, all bool) string {
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		quoted := strconv.Quote(value)
		for _, form := range []string{value, quoted[1 : len(quoted)-1], (&url.URL{Path: value}).EscapedPath(), url.QueryEscape(value), strings.ToLower(value)} {
			if (all || s[value].credential) && strings.Contains(text, form) {
				pairs = append(pairs, form, "${"+s[value].name+"}")
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
