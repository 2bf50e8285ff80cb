package unitfile

import (
	"cmp"
	"slices"
	"strings"

	sdunit "github.com/coreos/go-systemd/v22/unit"

	"readygate/gate"
	"readygate/gate/sys"
)

// A State says whether systemd could load a unit.
type State string

// The values are systemd's LoadState.
const (
	Loaded   State = "loaded"
	Masked   State = "masked"
	NotFound State = "not-found"
)

// A Unit is what a unit's file and drop-ins say.
type Unit struct {
	Name     gate.Unit // never an alias
	Aliases  []gate.Unit
	State    State
	Path     string    // of its file or its template's; "" if not found
	DropIns  []string  // in the order in which they apply
	Settings []Setting // in that order too, and then those that links stand for

	tree *Tree
}

// A Dependency is one unit named by a setting such as After=, or by a link in a
// .wants, .requires or .upholds directory, whose Source has no line.
type Dependency struct {
	Key    string
	Unit   gate.Unit // never an alias
	Source gate.Position
}

// Without returns the unit as it would be without the drop-ins that ignore picks.
func (u *Unit) Without(ignore func(path string) bool) *Unit {
	rest := *u
	rest.DropIns = slices.DeleteFunc(slices.Clone(u.DropIns), ignore)
	rest.Settings = slices.DeleteFunc(slices.Clone(u.Settings), func(s Setting) bool {
		return s.Source.File != u.Path && s.Source.Line > 0 && ignore(s.Source.File)
	})
	return &rest
}

// All returns every assignment to a key, empty ones included.
func (u *Unit) All(section, key string) (found []Setting) {
	for _, s := range u.Settings {
		if s.Section == section && s.Key == key {
			found = append(found, s)
		}
	}
	return found
}

// List returns the assignments to a key that follow the last empty one, which resets it.
func (u *Unit) List(section, key string) []Setting {
	all := u.All(section, key)
	for i, s := range slices.Backward(all) {
		if s.Value == "" {
			return all[i+1:]
		}
	}
	return all
}

// Last returns the assignment that decides a key with one value, unless it is unset or reset.
func (u *Unit) Last(section, key string) (Setting, bool) {
	list := u.List(section, key)
	if len(list) == 0 {
		return Setting{}, false
	}
	return list[len(list)-1], true
}

// Value returns a key's one value with its specifiers expanded, or "".
func (u *Unit) Value(section, key string) string {
	s, _ := u.Last(section, key)
	return u.ExpandSpecifiers(s.Value)
}

// Bool returns the last value of a key that is a boolean, or else unset.
func (u *Unit) Bool(section, key string, unset bool) bool {
	for _, s := range slices.Backward(u.All(section, key)) {
		switch strings.ToLower(s.Value) {
		case "1", "yes", "y", "true", "t", "on":
			return true
		case "0", "no", "n", "false", "f", "off":
			return false
		}
	}
	return unset
}

// Words splits a list such as RequiresMountsFor= or WantedBy=, and expands its specifiers.
func (u *Unit) Words(s Setting) (texts []string) {
	words, _ := splitWords(s.Value, keepEscape) // systemd too keeps the words before a fault
	for _, w := range words {
		texts = append(texts, u.ExpandSpecifiers(w.text))
	}
	return texts
}

// Dependencies returns what the unit names under keys of [Unit] such as
// "After" and "Wants", links included, but not what systemd adds by itself.
// An empty assignment does not reset these.
func (u *Unit) Dependencies(keys ...string) (found []Dependency) {
	for _, key := range keys {
		for _, s := range u.All("Unit", key) {
			for _, word := range u.Words(s) {
				if name := gate.Unit(word); validName(name) {
					name = u.tree.Canonical(withInstance(name, splitName(u.Name).instance))
					found = append(found, Dependency{Key: key, Unit: name, Source: s.Source})
				}
			}
		}
	}
	return found
}

// ExpandSpecifiers replaces %n, %i, %H and the like. Those that only a running
// system knows, such as %b, stay as written.
func (u *Unit) ExpandSpecifiers(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var expanded strings.Builder
	for specifiers := specifiersOf(u.Name, u.tree.hostname); ; {
		before, after, found := strings.Cut(text, "%")
		if !found || after == "" || expanded.Len() > sys.MaxFileSize {
			return expanded.String() + text
		}
		value, known := specifiers[after[0]]
		if !known {
			value = "%" + after[:1]
		}
		expanded.WriteString(before + value)
		text = after[1:]
	}
}

// specifiersOf returns what each letter stands for in a unit. Directories and accounts are the system manager's, whatever User= says.
func specifiersOf(unit gate.Unit, hostname string) map[byte]string {
	name, unescape := splitName(unit), sdunit.UnitNameUnescape
	final := name.prefix[strings.LastIndexByte(name.prefix, '-')+1:]
	values := map[byte]string{
		'%': "%", 'n': string(unit), 'N': strings.TrimSuffix(string(unit), name.suffix),
		'p': name.prefix, 'P': unescape(name.prefix), 'j': final, 'J': unescape(final),
		'i': name.instance, 'I': unescape(name.instance), 'f': "/" + strings.TrimPrefix(unescape(cmp.Or(name.instance, name.prefix)), "/"),
		't': "/run", 'S': "/var/lib", 'C': "/var/cache", 'L': "/var/log", 'E': "/etc", 'T': "/tmp", 'V': "/var/tmp",
		'h': "/root", 'u': "root", 'U': "0", 'g': "root", 'G': "0",
	}
	if short, _, _ := strings.Cut(hostname, "."); short != "" {
		values['H'], values['l'] = hostname, short
	}
	return values
}
