package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/option"
	"readygate/probes"
	"readygate/test/fixture"
)

const shipped = "../../deploy/config.schema.json"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestTheShippedSchemaIsCurrent(t *testing.T) {
	want, err := generate()
	must(t, err)
	if read(t, shipped) != string(want) {
		t.Error("out of date; run: go run ./test/schema > deploy/config.schema.json")
	}
}

// judges returns a function that gives the schema's and the loader's verdicts on a config.
func judges(t *testing.T) func(text string) (bySchema, byLoader error) {
	text, err := generate()
	must(t, err)
	compiled, err := jsonschema.NewCompiler().Compile(fixture.WriteFile(t, t.TempDir()+"/schema.json", text, 0o644))
	must(t, err)
	root := t.TempDir()
	must(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	must(t, os.WriteFile(filepath.Join(root, "etc/hostname"), []byte("master-0"), 0o644))
	loader := config.Loader{Kinds: probes.Kinds(), Root: root, Derivable: config.Derivable{
		Programs: []string{"etcd", "kube-apiserver"}, Gates: []gate.Name{"etcd", "etcd-disk", "etcd-certs", "apiserver-kms"},
	}}
	return func(text string) (bySchema, byLoader error) {
		var document any
		must(t, yaml.Unmarshal([]byte(text), &document))
		asJSON, err := json.Marshal(document)
		must(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		must(t, err)
		_, byLoader = loader.Parse("config.yaml", []byte(text))
		return compiled.Validate(instance), byLoader
	}
}

// configsIn returns the configs in a YAML file: itself, or those that it writes as cloud-init's user-data.
func configsIn(t *testing.T, path string) []string {
	var file struct {
		Gates        yaml.Node
		ControlPlane yaml.Node                        `yaml:"control_plane"`
		WriteFiles   []struct{ Path, Content string } `yaml:"write_files"`
	}
	text := read(t, path)
	if _, isList := errors.AsType[*yaml.TypeError](yaml.Unmarshal([]byte(text), &file)); isList {
		return nil // as Ansible's files are
	}
	must(t, yaml.Unmarshal([]byte(text), &file))
	if !file.Gates.IsZero() || !file.ControlPlane.IsZero() {
		return []string{text}
	}
	var configs []string
	for _, written := range file.WriteFiles {
		if strings.HasPrefix(written.Path, "/etc/readygate/") {
			configs = append(configs, written.Content)
		}
	}
	return configs
}

func TestTheExamplesAreValid(t *testing.T) {
	judge, found := judges(t), 0
	must(t, filepath.WalkDir("../../deploy", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		for _, text := range configsIn(t, path) {
			found++
			if bySchema, byLoader := judge(text); bySchema != nil || byLoader != nil {
				t.Errorf("%s:\nschema: %v\nloader: %v", path, bySchema, byLoader)
			}
		}
		return nil
	}))
	if found < 2 {
		t.Errorf("found %d example configs, want the plain one and cloud-init's", found)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	check := func(text string) string { return "gates: {g: {checks: [" + text + "]}}" }
	key := func(text string) string {
		return "gates: {h: {checks: {file: /a}}, g: {checks: {etcd: a}, " + text + "}}"
	}
	judge := judges(t)
	for _, text := range []string{
		"", "gates:", "x-a: &a {owner: etcd}\n" + check("file: {<<: *a, path: /a}"), "env_files: -/a",
		"GATES: {g: {Checks: {File: {PATH: /a, not-empty: yes, maxMode: 0o640}, Advisory: off}}}",
		key("timeout: never"), key("timeout: 60"), key("timeout: 1h 30m, stable-for: 5min"), key("needs: h, holds: etcd"), key("needs: []"),
		"control_plane: all", "control_plane: [etcd]", "Control-Plane: {enforce: no, without: [etcd-disk, /a], etcd_prefix: /registry/}",
		key("one_at_a_time: h"), key("one-at-a-time: {until: h, max_turn: 2m, lock: l}"),
		check("file: {path: /a, mode: 600, owner: 1000, id: x}"), check("file: {path: /a, mode: '0600', type: File}"), check("[file: /a]"),
		check("file: '/${HOSTNAME}'"), check("etcd: 'a:1,b:1'"), check("etcd: {endpoints: [a, b], require: all, write: no}"),
		check("command: [test, 1]"), check("command: true"), check("clock: synchronized"), check("clock: {after: 2026-01-01}"),
		check("http: {url: 'http://a', status: [200, 3xx], headers: {A: b}}"), check("mount: {path: /a, min_free: 10%}"),
	} {
		if bySchema, byLoader := judge(text); bySchema != nil || byLoader != nil {
			t.Errorf("%s\nschema: %v\nloader: %v", text, bySchema, byLoader)
		}
	}
	for _, text := range []string{
		"gate: {}", "gates: [g]", "gates: {adhoc: {checks: {file: /a}}}", "gates: {a b: {checks: {file: /a}}}",
		"control_plane:", "control_plane: {enforec: no}", key("needs: null"), key("holds: null"),
		key("hold: etcd"), key("timeout: 0"), key("timeout: soon"), key("one_at_a_time: {untl: h}"),
		check("flie: /a"), check("id: x"), check("file: a"), check("file: {path: /a, onwer: x}"), check("{file: /a, owner: x}"),
		check("file: {path: /a, mode: rw}"), check("file: {path: /a, Absent: maybe}"), check("etcd: {endpoints: a, require: most}"),
	} {
		if bySchema, byLoader := judge(text); bySchema == nil || byLoader == nil {
			t.Errorf("%s must be refused\nschema: %v\nloader: %v", text, bySchema, byLoader)
		}
	}
}

func TestTheReferenceCoversEveryKey(t *testing.T) {
	mentions := func(page, where string, fields []option.Field) {
		for _, field := range fields {
			if !strings.Contains(page, "`"+field.Key+"`") {
				t.Errorf("%s lacks `%s`", where, field.Key)
			}
			if field.Tag.Get("doc") == "" {
				t.Errorf("%s: %s has no doc tag", where, field.Key)
			}
		}
	}
	mentions(read(t, "../../docs/reference/config.md"), "docs/reference/config.md",
		slices.Concat(fieldsOf[config.FileKeys](), fieldsOf[config.ControlPlaneKeys](), fieldsOf[config.GateKeys](), fieldsOf[config.TurnKeys](), fieldsOf[config.CheckKeys]()))
	pages := []string{read(t, "../../docs/reference/checks.md"), read(t, "../../docs/reference/network-checks.md"), read(t, "../../docs/reference/machine-checks.md")}
	for _, kind := range probes.Kinds() {
		i := slices.IndexFunc(pages, func(page string) bool { return hasHeading(page, string(kind.Name)) })
		if i < 0 {
			t.Errorf("no page has a heading for %s", kind.Name)
			continue
		}
		mentions(pages[i], "the page of "+string(kind.Name), option.Fields(kind.New()))
	}
}

func hasHeading(page, word string) bool {
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "##") && slices.Contains(strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(line)), word) {
			return true
		}
	}
	return false
}

func TestTheDocsConfigsAreValid(t *testing.T) {
	judge, found := judges(t), 0
	for _, page := range fixture.Pages(t) {
		for _, block := range strings.Split(read(t, page), "```yaml\n")[1:] {
			text, _, _ := strings.Cut(block, "```")
			if strings.HasSuffix(page, "checks.md") { // these pages show only a gate's checks
				text = "gates:\n g:\n  checks:\n  " + strings.ReplaceAll(text, "\n", "\n  ")
			}
			if !strings.Contains(text, "gates:") && !strings.HasPrefix(text, "control_plane:") {
				continue
			}
			found += max(1, strings.Count(text, "\n  - "))
			if bySchema, byLoader := judge(text); bySchema != nil || byLoader != nil {
				t.Errorf("%s:\n%s\nschema: %v\nloader: %v", page, text, bySchema, byLoader)
			}
		}
	}
	if found < len(probes.Kinds()) {
		t.Errorf("found only %d configs", found)
	}
}
