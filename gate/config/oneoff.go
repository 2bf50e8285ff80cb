package config

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

// A Flag is one check on the command line, such as --file /run/done.
type Flag struct {
	Kind  gate.Kind
	Value string
}

// OneOff makes a gate of checks given as flags.
func (l Loader) OneOff(name gate.Name, flags []Flag) (gate.Gate, error) {
	if _, err := option.ParseName(string(name)); err != nil {
		return gate.Gate{}, fmt.Errorf("--name: %w", err)
	}
	if len(flags) > maxChecks {
		return gate.Gate{}, fmt.Errorf("more than the limit of %d checks", maxChecks)
	}
	d := l.newDecoder()
	d.oneOff = true
	g := d.addGate(name, 0)
	for _, flag := range flags {
		d.file = "--" + string(flag.Kind)
		if kind, ok := l.findKind(string(flag.Kind)); !ok {
			d.fail(0, "unknown kind of check")
		} else if head := d.flagEntry(kind, flag.Value); head.value != nil {
			d.check(g, kind, head, nil)
		}
	}
	if err := d.err(); err != nil {
		return gate.Gate{}, err
	}
	if !slices.ContainsFunc(g.Checks, isBinding) {
		return gate.Gate{}, errors.New("nothing could hold this wait: it needs a check that is not advisory")
	}
	makeIDsUnique(g.Checks, g.writtenIDs)
	for _, check := range g.Checks {
		if spec, ok := check.Probe.(option.OneOffer); ok {
			spec.SetOneOff()
		}
	}
	return g.Gate, nil
}

// flagEntry reads {...}, and [...] where the main option is a list, as YAML.
// Anything else is the main option as it stands: the shell has done the quoting.
func (d *decoder) flagEntry(kind option.Kind, value string) entry {
	trimmed := strings.TrimSpace(value)
	if !strings.HasPrefix(trimmed, "{") && !isList(option.Fields(kind.New())[0].Value.Type(), trimmed) {
		return textEntry("", value, 1)
	}
	roots := d.documents([]byte(trimmed))
	if len(roots) == 1 {
		return entry{line: 1, value: roots[0]}
	} else if len(roots) > 1 { // with none, there is an error already
		d.fail(0, "want one value")
	}
	return entry{}
}

// isList tells a YAML list from [::1]:2379 and from the shell's [ -e /x ].
func isList(main reflect.Type, value string) bool {
	inside, opens := strings.CutPrefix(value, "[")
	if !opens {
		return false
	}
	if main == reflect.TypeFor[option.Command]() {
		roots, err := parseYAML(hideBraces(value))
		if err != nil || len(roots) != 1 || roots[0].Kind != yaml.SequenceNode {
			return false
		}
		return !isShellTest(roots[0]) && (len(roots[0].Content) > 1 || !strings.HasPrefix(inside, " "))
	}
	host, _, _ := strings.Cut(inside, "]")
	addr, err := netip.ParseAddr(host)
	return main.Kind() == reflect.Slice && (err != nil || addr.Is4())
}
