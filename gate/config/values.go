package config

import (
	"encoding"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/option"
)

func keysOf(fields []option.Field) (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.Key)
	}
	return keys
}

func indexKey(keys []string, key string) int {
	return slices.IndexFunc(keys, func(k string) bool { return sameKey(k, key) })
}

func hasKey(target any, key string) bool { return indexKey(keysOf(option.Fields(target)), key) >= 0 }

// setFields decodes entries into the structs that targets point to, and adds them to given.
func (d *decoder) setFields(given entrySet, what string, entries []entry, targets ...any) {
	fields := option.Fields(targets...)
	keys := keysOf(fields)
	for _, e := range entries {
		switch i := indexKey(keys, e.key); {
		case i < 0:
			d.unknown(e, what, keys)
		case given.has(keys[i]):
			d.fail(e.line, "%s is given twice; the other is at %s", keys[i], d.position(given[keys[i]].line))
		default:
			given[keys[i]] = e
			d.set(fields[i], e.value)
		}
	}
}

// setMapping is setFields for the value of e. One that is no mapping is short for the first field.
func (d *decoder) setMapping(given entrySet, what string, e entry, targets ...any) {
	entries := []entry{{key: option.Fields(targets[0])[0].Key, line: e.line, value: e.value}}
	if e.value.Kind == yaml.MappingNode {
		entries = d.entries(e.value, fold)
	}
	d.setFields(given, what, entries, targets...)
}

// readKeys fills keys from the value of e, and reports whether they are valid.
func (d *decoder) readKeys(given entrySet, e entry, keys any) bool {
	before := d.failures
	d.setMapping(given, "key", e, keys)
	return d.failures == before && d.validate(keys, e.line, given)
}

func (d *decoder) set(f option.Field, n *yaml.Node) {
	switch v := f.Value; {
	case v.Type().Size() == 0: // such as CheckList, which its caller reads
	case isNull(n): // to go on without the option would weaken the check
		d.fail(n.Line, `%s has no value; give one or leave the key out (YAML needs quotes round "null", "~" and a leading "#" or "&")`, f.Key)
	case v.Kind() == reflect.Slice && len(items(n)) == 0:
		d.fail(n.Line, "%s is an empty list; give a value or leave the key out", f.Key)
	case v.Type() == reflect.TypeFor[option.Command]():
		v.Set(reflect.ValueOf(d.command(f.Key, n)))
	case v.Type() == reflect.TypeFor[option.List]():
		v.Set(reflect.ValueOf(d.words(f.Key, n)))
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(d.secretMap(f.Key, n)))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.set(option.Field{Key: f.Key, Value: v.Elem()}, n)
	case v.Kind() == reflect.Slice:
		for i, member := range items(n) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			d.set(option.Field{Key: f.Key, Value: v.Index(i)}, member)
		}
	default:
		if text := d.text(f.Key, n); text != "" {
			d.failIf(n.Line, f.Key, d.parse(f, text))
		}
	}
}

// parse works from the text as written, never from YAML's idea of its type:
// to YAML 0600 is 384, and a label "no" is false.
func (d *decoder) parse(f option.Field, text string) (err error) {
	word := strings.TrimSpace(text)
	switch target := f.Value.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		if f.Value.Kind() == reflect.Struct {
			d.opaque = append(d.opaque, f.Key+"="+text)
		}
		err = target.UnmarshalText([]byte(word))
	case *gate.Name:
		*target, err = option.ParseName(word)
	case *gate.Unit:
		*target, err = option.ParseOneHeld(word)
	case *time.Duration: // a wait's; other durations have types of their own
		*target, err = option.ParseTimeout(word)
	case *bool:
		*target, err = option.ParseBool(word)
	case *int:
		if *target, err = strconv.Atoi(strings.TrimSuffix(word, ".0")); err != nil {
			err = fmt.Errorf("%s is not a whole number", option.Quote(text))
		}
	case *string:
		if i := indexKey(f.Enum, text); i >= 0 {
			text = f.Enum[i]
		} else if len(f.Enum) > 0 {
			err = fmt.Errorf("unknown value %s; %s", option.Quote(text), suggest(text, f.Enum))
		}
		*target = text
	default:
		if f.Value.Type() == reflect.TypeFor[option.Path]() || f.Value.Type() == reflect.TypeFor[option.Socket]() && text[0] != '@' {
			text, err = d.path(text)
		}
		f.Value.SetString(text)
	}
	return err
}

// wantSingle reports whether n is a single value, and fails if it is not.
func (d *decoder) wantSingle(key string, n *yaml.Node) bool {
	if n.Kind != yaml.ScalarNode {
		d.fail(n.Line, `%s: found %s, want a single value; check the indentation, and quote a value that begins with "[" or "{" or contains ": "`, key, shape(n))
	}
	return n.Kind == yaml.ScalarNode
}

// text returns a single value with its variables expanded. It is empty only after an error.
func (d *decoder) text(key string, n *yaml.Node) string {
	switch {
	case !d.wantSingle(key, n):
		return ""
	case isNull(n) || strings.TrimSpace(n.Value) == "":
		d.fail(n.Line, "%s is empty", key)
		return ""
	case d.oneOff:
		return n.Value
	}
	text, err := d.expand(n.Value)
	d.failIf(n.Line, key, err)
	return text
}

// words reads a list, one value, or values with commas between them.
func (d *decoder) words(key string, n *yaml.Node) (words option.List) {
	for _, member := range items(n) {
		text, before := d.text(key, member), len(words)
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
			if part = strings.TrimSpace(part); part != "" {
				words = append(words, part)
			}
		}
		if d.size.members += len(words) - before; d.size.members > maxValues {
			d.giveUp(member.Line, "%s: the config's lists are past the limit of %d values", key, maxValues)
			return nil
		} else if text != "" && len(words) == before {
			d.fail(member.Line, "%s is empty", key)
		}
	}
	return words
}

func (d *decoder) path(text string) (string, error) {
	text = strings.TrimSuffix(text, "\n") // of a block scalar
	switch {
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%s has a control character or a line break", option.Quote(text))
	case text != strings.TrimSpace(text):
		return "", fmt.Errorf("%s begins or ends with a space", option.Quote(text))
	case strings.HasPrefix(text, "~/"):
		return "", fmt.Errorf(`%s: "~" is not expanded; write the whole path`, option.Quote(text))
	case filepath.IsAbs(text):
	case !d.oneOff:
		return "", fmt.Errorf(`%s is not an absolute path; it must begin with "/"`, option.Quote(text))
	default:
		dir, err := os.Getwd()
		if err != nil {
			return "", fmt.Errorf("%s is relative, and the working directory is unknown: %w", option.Quote(text), err)
		}
		text = strings.TrimSuffix(dir, "/") + "/" + text
	}
	if slices.Contains(strings.Split(text, "/"), "..") {
		return text, nil // after a link, ".." is not the parent that the text shows
	}
	return filepath.Clean(text), nil
}

func (d *decoder) command(key string, n *yaml.Node) (command option.Command) {
	switch {
	case n.Kind != yaml.MappingNode && len(n.Content) == 0 && strings.TrimSpace(n.Value) == "":
		d.fail(n.Line, "%s is empty", key)
	case n.Kind != yaml.SequenceNode:
		d.wantSingle(key, n)
		command.Shell = n.Value
	case isShellTest(n):
		d.fail(n.Line, `%s: YAML reads [ ... ] as a list, whose first member must be a program; quote a shell test, or put commas between the arguments`, key)
	default:
		for _, member := range n.Content {
			if member = resolve(member); d.wantSingle(key, member) {
				command.Argv = append(command.Argv, member.Value)
			}
		}
	}
	return command
}

// isShellTest reports whether a list is really a test such as [ -e /x ] or [[ $a = b ]].
func isShellTest(list *yaml.Node) bool {
	if list.Style&yaml.FlowStyle == 0 || len(list.Content) == 0 {
		return false
	}
	first := list.Content[0]
	return first.Kind == yaml.SequenceNode || (first.Style == 0 && strings.Contains(first.Value, " "))
}

// secretMap reads a mapping such as HTTP headers. No message shows its values,
// nor a key that may have one stuck to it.
func (d *decoder) secretMap(key string, n *yaml.Node) map[string]string {
	if n.Kind != yaml.MappingNode {
		d.fail(n.Line, "%s: found %s, want a mapping such as {Name: value}", key, shape(n))
		return nil
	}
	d.vars.inSecret = true
	defer func() { d.vars.inSecret = false }()
	values := map[string]string{}
	for _, e := range d.entries(n, strings.ToLower) {
		if isNull(e.value) {
			d.fail(e.line, `%s: a name has no value; want "Name: value", with quotes round a value that has a comma`, key)
		} else {
			values[e.key] = d.text(key, e.value)
		}
	}
	return values
}
