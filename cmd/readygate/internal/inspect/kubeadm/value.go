package kubeadm

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
)

// maxKeys bounds a mapping, whose keys the YAML library compares pair by pair.
const maxKeys = 1000

// A file keeps the first fault that reading its values meets.
type file struct {
	name string
	err  error
}

func (f *file) failAt(line int, message string) {
	f.err = &config.Errors{List: []config.Error{{Position: gate.Position{File: gate.Printable(f.name), Line: line}, Message: gate.OneLine(message)}}}
}

// A value is a place in the file, which may be empty. Only the values that are
// asked for are looked at, so no error can show a token.
type value struct {
	file *file
	name string // such as etcd.local.dataDir
	node *yaml.Node
}

func (v value) isSet() bool { return v.node != nil && v.node.Tag != "!!null" }

func (v value) fail(format string, args ...any) {
	if v.file.err == nil {
		v.file.failAt(v.node.Line, fmt.Sprintf(format, args...))
	}
}

// is reports whether the value is set and of that kind. Another kind is a fault.
func (v value) is(kind yaml.Kind, want string) bool {
	if v.isSet() && v.node.Kind != kind {
		v.fail("%s must be %s", v.name, want)
	}
	return v.isSet() && v.node.Kind == kind
}

func (v value) child(name string, node *yaml.Node) value {
	if node != nil && node.Alias != nil {
		node = node.Alias
	}
	return value{v.file, name, node}
}

func (v value) entries(want string) map[string]value {
	if !v.is(yaml.MappingNode, want) {
		return nil
	}
	if len(v.node.Content) > 2*maxKeys {
		v.fail("%s has more than the limit of %d keys", v.name, maxKeys)
		return nil
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		if seen[pair[0].Value] {
			v.child("", pair[0]).fail("%s is given twice; if a new document begins above it, put a line of --- there", option.Quote(pair[0].Value))
		}
		seen[pair[0].Value] = true
	}
	var nodes map[string]yaml.Node
	if v.node.Decode(&nodes) != nil {
		v.fail("%s must be %s", v.name, want)
	}
	entries := map[string]value{}
	for key, node := range nodes {
		entries[key] = v.child(v.name+"."+key, &node)
	}
	return entries
}

// get goes down through mappings.
func (v value) get(keys ...string) value {
	fold := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	for _, key := range keys {
		entries := v.entries("a mapping")
		for _, other := range slices.Sorted(maps.Keys(entries)) {
			if other != key && strings.EqualFold(fold(other), key) {
				entries[other].fail("kubeadm would ignore %s: it is spelled %s", option.Quote(other), key)
			}
		}
		v = v.child(v.name+"."+key, entries[key].node)
	}
	return v
}

func (v value) items(want string) (items []value) {
	if v.is(yaml.SequenceNode, want) {
		for i, node := range v.node.Content {
			items = append(items, v.child(fmt.Sprintf("%s[%d]", v.name, i), node))
		}
	}
	return items
}

func (v value) text() string {
	if !v.is(yaml.ScalarNode, "a plain value; if it is a template, give the rendered file") {
		return ""
	}
	return v.node.Value
}

func (v value) texts() (texts []string) {
	for _, item := range v.items("a list") {
		texts = append(texts, item.text())
	}
	return texts
}

// isTrue reads a boolean as YAML 1.1 does, like kubeadm.
func (v value) isTrue() (truth bool) {
	if v.text() != "" && v.node.Decode(&truth) != nil {
		v.fail("%s is %s, want true or false", v.name, option.Quote(v.text()))
	}
	return truth
}

func (v value) path(unset string) string {
	if v.text() == "" {
		return unset
	}
	if !path.IsAbs(v.text()) {
		v.fail("%s is %s, want an absolute path", v.name, option.Quote(v.text()))
	}
	return path.Clean(v.text())
}

func (v value) port(unset int) int {
	if v.text() == "" || v.text() == "0" {
		return unset
	}
	port, err := strconv.ParseUint(v.text(), 0, 16)
	if err != nil {
		v.fail("%s is %s, want a port from 1 to 65535", v.name, option.Quote(v.text()))
	}
	return int(port)
}

func (v value) address() netip.Addr {
	address, err := netip.ParseAddr(v.text())
	if err != nil && v.text() != "" {
		v.fail("%s is %s, want an IP address", v.name, option.Quote(v.text()))
	}
	return address.Unmap()
}
