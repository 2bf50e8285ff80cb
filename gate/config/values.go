package config

import (
	"encoding"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"readygate/gate/option"
)

// setField decodes n into a field of the struct that target points to.
func (d *decoder) setField(target any, field option.Field, n *yaml.Node) {
	d.set(reflect.ValueOf(target).Elem().FieldByIndex(field.Index), field, n)
}

func (d *decoder) set(v reflect.Value, field option.Field, n *yaml.Node) {
	if isNull(n) {
		// To go on without the option would weaken the check.
		d.fail(n, `%s has no value; give one or leave the key out (YAML needs quotes round "null", "~" and a leading "#" or "&")`, field.Key)
		return
	}
	if v.Kind() == reflect.Slice && len(items(n)) == 0 {
		d.fail(n, "%s is an empty list; give a value or leave the key out", field.Key)
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *option.Command:
		*target = d.command(field.Key, n)
	case *option.List:
		*target = nil
		for _, word := range d.words(field.Key, n) {
			*target = append(*target, word.text)
		}
	case *map[string]string:
		*target = d.secretMap(field.Key, n)
	case encoding.TextUnmarshaler:
		d.setScalar(v, field, n)
	default:
		d.setByKind(v, field, n)
	}
}

func (d *decoder) setByKind(v reflect.Value, field option.Field, n *yaml.Node) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.set(v.Elem(), field, n)
	case reflect.Slice:
		members := items(n)
		v.Set(reflect.MakeSlice(v.Type(), len(members), len(members)))
		for i, member := range members {
			d.set(v.Index(i), field, member)
		}
	default:
		d.setScalar(v, field, n)
	}
}

func (d *decoder) setScalar(v reflect.Value, field option.Field, n *yaml.Node) {
	text, ok := d.text(field.Key, n)
	if !ok {
		return
	}
	if err := d.parse(v, field, text); err != nil {
		d.fail(n, "%s: %v", field.Key, err)
	}
}

// parse works from the text as written, never from YAML's idea of its type:
// to YAML 0600 is 384, and a label "no" is false.
func (d *decoder) parse(v reflect.Value, field option.Field, text string) error {
	if target, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if !v.CanInt() && !v.CanUint() && v.Kind() != reflect.String && v.Kind() != reflect.Bool {
			d.opaque = append(d.opaque, field.Key+"="+text)
		}
		return target.UnmarshalText([]byte(strings.TrimSpace(text)))
	}
	switch {
	case v.Type() == reflect.TypeFor[option.Path]():
		path, err := d.path(text)
		v.SetString(path)
		return err
	case field.Enum != nil:
		i := slices.IndexFunc(field.Enum, func(word string) bool { return fold(word) == fold(text) })
		if i < 0 {
			return fmt.Errorf("unknown value %s; %s", option.Quote(text), suggest(text, field.Enum))
		}
		v.SetString(field.Enum[i])
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, err := option.ParseBool(text)
		v.SetBool(b)
		return err
	case v.CanInt():
		i, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%s is not a whole number", option.Quote(text))
		}
		v.SetInt(i)
	default:
		return fmt.Errorf("cannot decode an option of type %s", v.Type())
	}
	return nil
}

// literal returns a single value as written.
func (d *decoder) literal(key string, n *yaml.Node) (string, bool) {
	if n.Kind == yaml.ScalarNode {
		return n.Value, true
	}
	hint := ""
	if n.Style&yaml.FlowStyle != 0 {
		hint = `; quote a value that begins with "[" or "{"`
	} else if n.Kind == yaml.MappingNode {
		hint = `; check the indentation, and quote a value that contains ": " or ends in ":"`
	}
	d.fail(n, "%s: found %s, want a single value%s", key, shape(n), hint)
	return "", false
}

// text returns a single value with its variables expanded. It is never empty.
func (d *decoder) text(key string, n *yaml.Node) (string, bool) {
	text, ok := d.literal(key, n)
	if ok && !d.oneOff {
		var err error
		if text, err = d.vars.expand(text); errors.Is(err, errReported) {
			d.errs.count++
			return "", false
		} else if err != nil {
			d.fail(n, "%s: %v", key, err)
			return "", false
		}
	}
	if ok && (isNull(n) || strings.TrimSpace(text) == "") {
		d.fail(n, "%s is empty", key)
		return "", false
	}
	return text, ok
}

// A word is one member of a list, and its line.
type word struct {
	text string
	line int
}

// words reads a list, one value, or values with commas between them.
func (d *decoder) words(key string, n *yaml.Node) []word {
	var words []word
	for _, member := range items(n) {
		text, ok := d.text(key, member)
		before := len(words)
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
			if part = strings.TrimSpace(part); part == "" {
				continue
			}
			if d.listed++; d.listed > maxValues {
				d.fail(member, "%s: the config's lists are past the limit of %d values", key, maxValues)
				return nil
			}
			words = append(words, word{part, member.Line})
		}
		if ok && len(words) == before {
			d.fail(member, "%s is empty", key)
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

func (d *decoder) command(key string, n *yaml.Node) option.Command {
	if n.Kind != yaml.SequenceNode {
		text, ok := d.literal(key, n)
		if ok && strings.TrimSpace(text) == "" {
			d.fail(n, "%s is empty", key)
		}
		return option.Command{Shell: text}
	}
	if isShellTest(n) {
		d.fail(n, `%s: YAML reads [ ... ] as a list, whose first member must be a program; quote a shell test, or put commas between the arguments`, key)
		return option.Command{}
	}
	var argv []string
	for _, member := range n.Content {
		text, _ := d.literal(key, resolve(member))
		argv = append(argv, text)
	}
	if len(argv) == 0 {
		d.fail(n, "%s is empty", key)
	}
	return option.Command{Argv: argv}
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
		d.fail(n, "%s: found %s, want a mapping such as {Name: value}", key, shape(n))
		return nil
	}
	d.vars.inSecret = true
	defer func() { d.vars.inSecret = false }()
	values := map[string]string{}
	for _, e := range d.entries(n, strings.ToLower) {
		if isNull(e.value) {
			d.failAt(e.line, `%s: a name has no value; want "Name: value", with quotes round a value that has a comma`, key)
		} else if text, ok := d.text(key, e.value); ok {
			values[e.key] = text
		}
	}
	return values
}
