package unitfile

import (
	"path/filepath"
	"slices"
	"strings"

	"readygate/gate"
)

// validName reports whether systemd takes name as a unit's or a template's.
func validName(name gate.Unit) bool {
	types := []string{".service", ".socket", ".target", ".mount", ".automount", ".swap", ".path", ".timer", ".slice", ".scope", ".device"}
	parts := splitName(name)
	return len(name) <= 255 && parts.prefix != "" && slices.Contains(types, parts.suffix) && gate.ConsistsOf(string(name), `:-_.\@`)
}

// nameParts is PREFIX[@INSTANCE].SUFFIX; the suffix keeps its dot.
type nameParts struct {
	prefix, instance, suffix string
	templated                bool
}

func splitName(name gate.Unit) nameParts {
	parts := nameParts{suffix: filepath.Ext(string(name))}
	parts.prefix, parts.instance, parts.templated = strings.Cut(strings.TrimSuffix(string(name), parts.suffix), "@")
	return parts
}

// withInstance gives a template's name the instance, and leaves any other name alone.
func withInstance(name gate.Unit, instance string) gate.Unit {
	if parts := splitName(name); parts.templated && parts.instance == "" {
		return gate.Unit(parts.prefix + "@" + instance + parts.suffix)
	}
	return name
}

// Template returns an instance's template, and any other name as it is.
func Template(name gate.Unit) gate.Unit {
	if parts := splitName(name); parts.templated {
		return gate.Unit(parts.prefix + "@" + parts.suffix)
	}
	return name
}

// generalize lists the names whose drop-ins apply to name, the most specific
// first: a-b@c.service, a-b@.service, a-.service, a-@c.service and so on.
func generalize(name gate.Unit) []gate.Unit {
	parts := splitName(name)
	names, instances := []gate.Unit{name, Template(name)}, []gate.Unit{}
	for i := len(parts.prefix) - 2; i > 0; i-- {
		if prefix := parts.prefix[:i+1]; prefix[i] == '-' {
			names = append(names, gate.Unit(prefix+parts.suffix))
			instances = append(instances, gate.Unit(prefix+"@"+parts.instance+parts.suffix), gate.Unit(prefix+"@"+parts.suffix))
		}
	}
	if parts.instance == "" {
		return names[1:]
	}
	return append(names, instances...)
}
