package option

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"readygate/gate"
)

const (
	maxNameLength = 63
	maxUnitLength = 255 // systemd's
	maxPodLength  = 240 // leaves room for "pod/" and an ending in a file's name
)

// ParseName checks the name of a gate, a lock or a one-off wait. Such a name
// needs no quoting in a unit file, a shell, a file name or an etcd key.
func ParseName(s string) (gate.Name, error) {
	switch {
	case s == "":
		return "", errors.New("the name is empty")
	case len(s) > maxNameLength:
		return "", fmt.Errorf("the name %s is longer than %d characters", Quote(s), maxNameLength)
	case !gate.ConsistsOf(s[:1], "") || !gate.ConsistsOf(s, "-_."):
		return "", fmt.Errorf(`%s is not a valid name: want letters, digits, "-", "_" and ".", beginning with a letter or digit`, Quote(s))
	}
	return gate.Name(s), nil
}

// ParseTarget is ParseName, but also takes NAME.service and pod/NAME, which stand for the gates that hold them.
func ParseTarget(s string) (gate.Name, error) {
	name, err := ParseName(s)
	if _, isUnit := gate.Name(s).AsUnit(); err != nil && isUnit {
		unit, err := ParseHeld(s)
		return gate.Name(unit), err
	}
	return name, err
}

// A Unit is a systemd unit's full name. "etcd" is read as "etcd.service".
type Unit gate.Unit

// UnmarshalText implements encoding.TextUnmarshaler with ParseUnit.
func (u *Unit) UnmarshalText(text []byte) error {
	parsed, err := ParseUnit(string(text))
	*u = Unit(parsed)
	return err
}

var unitTypes = []string{"service", "socket", "target", "mount", "automount", "device", "swap", "path", "timer", "slice", "scope"}

// ParseUnit checks a unit's name and, as systemctl does, adds ".service" if it has no type.
func ParseUnit(s string) (gate.Unit, error) {
	return noTemplate(parseUnitOrTemplate(s))
}

func noTemplate(unit gate.Unit, err error) (gate.Unit, error) {
	if _, instance, _ := strings.Cut(string(unit), "@"); strings.LastIndexByte(instance, '.') == 0 {
		return "", fmt.Errorf("%s is a template; name one of its instances", Quote(string(unit)))
	}
	return unit, err
}

// ParseOneHeld is ParseHeld, but refuses a template.
func ParseOneHeld(s string) (gate.Unit, error) { return noTemplate(ParseHeld(s)) }

// ParseHeld checks the name of something that a gate can hold: a service, a template or "pod/NAME".
func ParseHeld(s string) (gate.Unit, error) {
	if pod, ok := gate.Unit(strings.TrimSpace(s)).Pod(); ok {
		if pod == "" || len(pod) > maxPodLength || pod != strings.ToLower(pod) || !gate.ConsistsOf(pod[:1], "") || !gate.ConsistsOf(pod, "-.") {
			return "", fmt.Errorf(`%s is not a pod's name: want the metadata.name of its manifest, such as pod/etcd`, Quote(s))
		}
		return gate.PodUnit(pod), nil
	}
	unit, err := parseUnitOrTemplate(s)
	switch {
	case err != nil && strings.Contains(s, "/"):
		return "", fmt.Errorf("%w, or a static pod's, such as pod/etcd", err)
	case err != nil:
		return "", err
	case unit == "readygate.service" || unit == "readygate.socket":
		return "", fmt.Errorf("%s is readygate's own unit, which would wait for itself", unit)
	case !strings.HasSuffix(string(unit), ".service"):
		return "", fmt.Errorf("%s is not a service; only a service can be held, or a static pod as pod/NAME", unit)
	}
	return unit, nil
}

func parseUnitOrTemplate(s string) (gate.Unit, error) {
	s = strings.TrimSpace(s)
	stem, unitType := s, "service"
	if dot := strings.LastIndexByte(s, '.'); dot >= 0 {
		suffix := s[dot+1:]
		if slices.Contains(unitTypes, suffix) {
			stem, unitType = s[:dot], suffix
		} else if near, ok := Nearest(suffix, unitTypes[:4]); ok && len(suffix) >= len(near)-1 {
			return "", fmt.Errorf("%s has an unknown unit type; did you mean %s?", Quote(s), Quote(s[:dot+1]+near))
		}
	}
	name := stem + "." + unitType
	switch {
	case stem == "" || stem[0] == '@' || stem[0] == '.' || strings.HasSuffix(stem, ".") || !gate.ConsistsOf(stem, `-_.:@\`):
		return "", fmt.Errorf("%s is not a unit's name, such as etcd.service", Quote(s))
	case len(name) > maxUnitLength:
		return "", fmt.Errorf("the unit name %s is longer than %d characters", Quote(s), maxUnitLength)
	}
	return gate.Unit(name), nil
}
