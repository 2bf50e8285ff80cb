package unitfile

import (
	"path/filepath"
	"strconv"
	"strings"

	"readygate/gate"
)

// validName reports whether systemd takes name as a unit's or a template's.
func validName(name gate.Unit) bool {
	parts := splitName(name)
	switch parts.suffix {
	case ".service", ".socket", ".target", ".mount", ".automount", ".swap", ".path", ".timer", ".slice", ".scope", ".device":
	default:
		return false
	}
	return len(name) <= 255 && parts.prefix != "" && !strings.ContainsFunc(string(name), func(r rune) bool {
		return !isAlphanumeric(r) && !strings.ContainsRune(`:-_.\@`, r)
	})
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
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
	prefixes := []string{parts.prefix}
	for i := len(parts.prefix) - 2; i > 0; i-- {
		if parts.prefix[i] == '-' {
			prefixes = append(prefixes, parts.prefix[:i+1])
		}
	}
	names := []gate.Unit{name}
	if parts.instance != "" {
		names = append(names, Template(name))
	}
	for _, prefix := range prefixes[1:] {
		names = append(names, gate.Unit(prefix+parts.suffix))
	}
	if parts.instance != "" {
		for _, prefix := range prefixes[1:] {
			names = append(names, gate.Unit(prefix+"@"+parts.instance+parts.suffix), gate.Unit(prefix+"@"+parts.suffix))
		}
	}
	return names
}

// unescapeName undoes systemd-escape.
func unescapeName(escaped string) string {
	var plain strings.Builder
	for i := 0; i < len(escaped); i++ {
		c := escaped[i]
		if c == '-' {
			c = '/'
		} else if strings.HasPrefix(escaped[i:], `\x`) && i+4 <= len(escaped) {
			if code, err := strconv.ParseUint(escaped[i+2:i+4], 16, 8); err == nil {
				c, i = byte(code), i+3
			}
		}
		plain.WriteByte(c)
	}
	return plain.String()
}
