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
	var drafts []draftCheck
	for _, flag := range flags {
		d.file = "--" + string(flag.Kind)
		kind, ok := d.kinds[fold(string(flag.Kind))]
		if !ok {
			d.failAt(0, "unknown kind of check; %s", suggest(string(flag.Kind), d.kindNames))
		} else if value := d.flagValue(kind, flag.Value); value != nil {
			if check, ok := d.check(kind, entry{line: 1, value: value}, nil); ok {
				drafts = append(drafts, check)
			}
		}
	}
	checks := d.identify(drafts)
	if err := d.err(); err != nil {
		return gate.Gate{}, err
	}
	if !slices.ContainsFunc(checks, isBinding) {
		return gate.Gate{}, errors.New("nothing could hold this wait: it needs a check that is not advisory")
	}
	return gate.Gate{Name: name, Checks: checks}, nil
}

// flagValue reads {...}, and [...] where the main option is a list, as YAML.
// Anything else is the main option as it stands: the shell has done the quoting.
func (d *decoder) flagValue(kind knownKind, value string) *yaml.Node {
	trimmed := strings.TrimSpace(value)
	if !strings.HasPrefix(trimmed, "{") && !isList(kind.fields[0].Type, trimmed) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: 1}
	}
	before := d.errs.count
	roots := d.documents([]byte(trimmed))
	if len(roots) == 1 {
		return roots[0]
	}
	if d.errs.count == before {
		d.failAt(0, "want one value")
	}
	return nil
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
