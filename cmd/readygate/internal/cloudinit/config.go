package cloudinit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate/config"
	"readygate/gate/option"
)

// maxKeys bounds a mapping, since the YAML decoder compares each key with every other.
const maxKeys = 1000

const writeFiles = "write_files"

// mergeConfig adds a #cloud-config's lists to those of the parts before it.
func (r *reader) mergeConfig(p part) error {
	root, err := r.parseYAML(p)
	if err != nil || root == nil || root.Tag == "!!null" {
		return err
	}
	var top map[string]yaml.Node
	if root.Decode(&top) != nil {
		return explainYAML(p.text, errors.New("want keys such as runcmd"))
	}
	how := top["merge_how"]
	if how.IsZero() {
		how = top["merge_type"]
	}
	for _, key := range []string{string(BootCmd), string(RunCmd), writeFiles} {
		node, given := top[key]
		if list := resolve(&node); given && list.Kind != yaml.SequenceNode && list.Tag != "!!null" {
			return fmt.Errorf("line %d: %s must be a list", node.Line, key)
		} else if given {
			r.lists[key] = r.mergeList(key, list, flatten(&how)+"+"+p.mergeHow)
		}
	}
	return nil
}

// mergeList joins a list to an earlier part's, under a merge_how such as "list(append)+dict(recurse_array)".
func (r *reader) mergeList(key string, list *yaml.Node, how string) []*yaml.Node {
	options := map[string][]string{}
	var merger string
	for _, word := range strings.FieldsFunc(strings.ToLower(how), func(c rune) bool { return strings.ContainsRune("(),+ ", c) }) {
		if word == "dict" || word == "list" || word == "str" {
			merger = word
		}
		options[merger] = append(options[merger], strings.ReplaceAll(word, "-", "_"))
	}
	has := func(merger, option string) bool { return slices.Contains(options[merger], option) }
	old, joins := r.lists[key], has("dict", "recurse_array") || has("dict", "recurse_list")
	switch {
	case len(old) == 0:
		return list.Content
	case len(options) == 0 || has("dict", "replace"):
		r.note(list.Line, fmt.Sprintf("this %s replaces that of an earlier part, since no merge_how says to append", key))
		return list.Content
	case joins && has("list", "append"):
		return slices.Concat(old, list.Content)
	case joins && has("list", "prepend"):
		return slices.Concat(list.Content, old)
	case joins && options["list"] != nil && !has("list", "no_replace"):
		copy(old, list.Content) // item by item, and no further than the earlier one goes
	default:
		r.note(list.Line, fmt.Sprintf("cloud-init drops this %s, and keeps that of an earlier part", key))
	}
	return old
}

// flatten spells a merge_how that is a list of {name, settings} as its words.
func flatten(node *yaml.Node) string {
	var mergers []struct {
		Name     string
		Settings []string
	}
	words := []string{node.Value}
	if node.Kind == yaml.SequenceNode && node.Decode(&mergers) == nil {
		for _, m := range mergers {
			words = append(append(words, m.Name), m.Settings...)
		}
	}
	return strings.Join(words, " ")
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// parseYAML returns a part's document, with the lines of the whole user-data, or nil if it is empty.
func (r *reader) parseYAML(p part) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(p.text), &document); err != nil {
		_, explained := config.Documents("", []byte(p.text))
		if faults, ok := errors.AsType[*config.Errors](explained); ok {
			err = fmt.Errorf("line %d: %s", faults.List[0].Position.Line, strings.TrimPrefix(faults.List[0].Message, "invalid YAML: "))
		}
		return nil, explainYAML(p.text, err)
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	return document.Content[0], r.settle(document.Content[0], p)
}

// settle corrects the lines and, as Python's YAML does, keeps only the last of equal keys.
func (r *reader) settle(node *yaml.Node, p part) error {
	node.Line = p.lineOf(node.Line)
	for _, child := range node.Content {
		if err := r.settle(child, p); err != nil {
			return err
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	if keys := len(node.Content) / 2; keys > maxKeys {
		return fmt.Errorf("line %d: a mapping has %d keys, want at most %d", node.Line, keys, maxKeys)
	}
	var kept []*yaml.Node
	place := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		if i, seen := place[pair[0].Value]; seen {
			kept[i+1] = pair[1]
			r.note(pair[0].Line, fmt.Sprintf("the key %s is given twice, and cloud-init uses only the last", option.Quote(pair[0].Value)))
		} else {
			place[pair[0].Value], kept = len(kept), append(kept, pair...)
		}
	}
	node.Content = kept
	return nil
}

func explainYAML(text string, err error) error {
	fault := strings.Join(strings.Fields(err.Error()), " ")
	if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "#cloud-config") {
		return fmt.Errorf("it is neither a #! script nor a #cloud-config: %s", fault)
	}
	return fmt.Errorf("it is a #cloud-config with a YAML error: %s", strings.TrimPrefix(fault, "yaml: "))
}

// join makes one script of steps, as cloud-init does: a string goes in as it
// is, and a list is quoted.
func (r *reader) join(stage Stage) error {
	var text strings.Builder
	var lines []int // the file's line for each of the script's
	for _, step := range r.lists[string(stage)] {
		first := step.Line
		step = resolve(step)
		source := step.Value
		if step.Kind != yaml.ScalarNode {
			if step.Kind == yaml.MappingNode && len(step.Content) > 0 && step.Content[0].Kind == yaml.MappingNode {
				return fmt.Errorf(`line %d: a step of %s is a Jinja expression, but the first line is not "## template: jinja"`, first, stage)
			}
			var argv []string
			if step.Decode(&argv) != nil {
				return fmt.Errorf(`line %d: a step of %s must be a string or a list of strings; quote one that holds ": "`, first, stage)
			}
			source = shell.Quote(argv)
		}
		for i := range strings.Count(source, "\n") + 1 {
			if step.Style&yaml.LiteralStyle != 0 && step.Line != 0 {
				lines = append(lines, step.Line+1+i)
			} else {
				lines = append(lines, first)
			}
		}
		if text.WriteString(source + "\n"); text.Len() > shell.MaxScript {
			break // and be refused below
		}
	}
	return r.addSteps(stage, string(stage), text.String(), func(line int) int { return lines[max(0, min(line, len(lines))-1)] })
}
