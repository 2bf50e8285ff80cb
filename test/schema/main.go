// Command schema prints the config's JSON Schema, made from the structs that
// the loader fills:
//
//	go run ./test/schema > deploy/config.schema.json
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/probes"
)

func main() {
	text, err := generate()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "schema:", err)
		os.Exit(1)
	}
}

// A schema has the keywords of draft 7 that are used here. Editors support that draft best.
type schema struct {
	Schema               string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Ref                  string             `json:"$ref,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Pattern              string             `json:"pattern,omitempty"`
	ExclusiveMinimum     *int               `json:"exclusiveMinimum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	PropertyNames        *schema            `json:"propertyNames,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitempty"` // false or a schema
	AllOf                []*schema          `json:"allOf,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
	Not                  *schema            `json:"not,omitempty"`
	Definitions          map[string]*schema `json:"definitions,omitempty"`
}

func ref(name string) *schema         { return &schema{Ref: "#/definitions/" + name} }
func is(jsonType string) *schema      { return &schema{Type: jsonType} }
func matching(pattern string) *schema { return &schema{Type: "string", Pattern: pattern} }
func anyOf(forms ...*schema) *schema  { return &schema{AnyOf: forms} }

// oneOrMany is one value, or a list of values and of such lists.
func oneOrMany(value *schema, self string) *schema {
	return anyOf(value, &schema{Type: "array", Items: ref(self)})
}

func generate() ([]byte, error) {
	const duration = `^\s*([0-9.]+|([0-9.]+\s*[A-Za-zµ]+\s*)+)\s*$`
	definitions := map[string]*schema{
		"variable": matching(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`),
		"text":     anyOf(is("string"), is("number"), is("boolean")),
		"list":     oneOrMany(ref("text"), "list"),
		"path":     anyOf(matching("^/"), ref("variable")),
		"integer":  anyOf(is("integer"), matching(`^[0-9]+$`), ref("variable")),
		"boolean":  anyOf(is("boolean"), is("integer"), matching(anyCase("true", "false", "yes", "no", "y", "n", "on", "off", "1", "0")), ref("variable")),
		"duration": anyOf(is("number"), matching(duration), ref("variable")),
		"period":   anyOf(&schema{Type: "number", ExclusiveMinimum: new(0)}, matching(duration), ref("variable")),
		"timeout":  anyOf(ref("period"), &schema{Enum: []string{"never"}}, matching(anyCase("never"))),
		"mode":     anyOf(is("integer"), matching(`^(0[oO])?[0-7]+$`), ref("variable")),
		"checks":   oneOrMany(ref("check"), "checks"),
		"gate":     object("/definitions/gate", fieldsOf[config.GateKeys]()),
		"plane":    object("/definitions/plane", fieldsOf[config.ControlPlaneKeys]()),
		"cluster":  object("/definitions/cluster", fieldsOf[config.ClusterKeys]()),
		"turn":     object("/definitions/turn", fieldsOf[config.TurnKeys]()),
	}

	checkKeys := fieldsOf[config.CheckKeys]()
	check := object("/definitions/check", checkKeys)
	var names []string
	for _, kind := range probes.Kinds() {
		name, fields := string(kind.Name), option.Fields(kind.New())
		names = append(names, name)
		options := object("/definitions/"+name+"-options", fields)
		for _, key := range checkKeys {
			options.PatternProperties[anyCase(key.Key)] = ref("check/properties/" + key.Key)
		}
		definitions[name+"-options"] = options
		check.add("/definitions/check", name, kind.Doc, anyOf(ref(name+"-options"), value(fields[0])))
	}
	// At least one key is a kind.
	check.Not = &schema{PropertyNames: &schema{Not: &schema{Pattern: anyCase(names...)}}}
	definitions["check"] = check

	file := object("/definitions/file", fieldsOf[config.FileKeys]())
	file.PatternProperties[`^([xX]-|\$schema$)`] = &schema{}
	definitions["file"] = file
	root := anyOf(ref("file"), is("null"))
	root.Schema, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "readygate config", definitions

	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func fieldsOf[T any]() []option.Field { return option.Fields(new(T)) }

// object describes a mapping with just these keys. Pointer is where it will be in the document.
func object(pointer string, fields []option.Field) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, PatternProperties: map[string]*schema{}, AdditionalProperties: false}
	for _, field := range fields {
		s.add(pointer, field.Key, field.Tag.Get("doc"), value(field))
	}
	return s
}

// add declares a key under the name that editors offer, and under its other spellings.
func (s *schema) add(pointer, key, doc string, value *schema) {
	if value.Ref != "" { // in draft 7 a reference hides the description beside it
		value = &schema{AllOf: []*schema{value}}
	}
	value.Description = doc
	s.Properties[key] = value
	s.PatternProperties[anyCase(key)] = &schema{Ref: "#" + pointer + "/properties/" + key}
}

// anyCase returns a pattern for the words, in any letter case and with any or no separator.
func anyCase(words ...string) string {
	var b strings.Builder
	for _, r := range strings.Join(words, "|") {
		switch {
		case r == '_':
			b.WriteString("[-_ ]?")
		case 'a' <= r && r <= 'z':
			fmt.Fprintf(&b, "[%c%c]", r, r-'a'+'A')
		default:
			b.WriteRune(r)
		}
	}
	return "^(" + b.String() + ")$"
}

func value(field option.Field) *schema {
	if len(field.Enum) > 0 {
		return anyOf(&schema{Enum: field.Enum}, matching(anyCase(field.Enum...)), ref("variable"))
	}
	if field.Key == "env_files" {
		return anyOf(ref("list"), is("null"))
	}
	t := field.Value.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch reflect.Zero(t).Interface().(type) {
	case config.GateMap:
		name := &schema{Pattern: `^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`, Not: &schema{Enum: []string{"adhoc"}}}
		return anyOf(&schema{Type: "object", PropertyNames: name, AdditionalProperties: ref("gate")}, is("null"))
	case config.CheckList:
		return anyOf(ref("checks"), is("null"))
	case config.ControlPlaneKeys:
		return anyOf(ref("plane"), ref("list"))
	case config.ClusterKeys:
		return anyOf(ref("cluster"), is("null"))
	case config.Turn:
		return anyOf(ref("turn"), ref("text"))
	case time.Duration:
		return ref("timeout")
	case config.Period:
		return ref("period")
	case option.Duration:
		return ref("duration")
	case option.Path:
		return ref("path")
	case option.Mode:
		return ref("mode")
	case option.List, option.Command:
		return ref("list")
	case map[string]string:
		return &schema{Type: "object", AdditionalProperties: ref("text")}
	case bool:
		return ref("boolean")
	case int:
		return ref("integer")
	}
	return ref("text")
}
