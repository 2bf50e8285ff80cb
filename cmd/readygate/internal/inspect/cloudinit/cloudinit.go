// Package cloudinit reads the shell scripts that cloud-init makes of user-data.
package cloudinit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
)

// MaxSize is the size of the largest user-data that is read, after gunzip.
const MaxSize = 4 << 20

// maxKeys bounds a mapping, since the YAML decoder compares each key with every other.
const maxKeys = 1000

// A Stage is the part of user-data that a script comes from.
type Stage string

// The stages, in the order in which they run.
const (
	BootCmd    Stage = "bootcmd"
	RunCmd     Stage = "runcmd"
	UserScript Stage = "script"
)

// A Script is one shell process of cloud-init's. All the steps of runcmd are
// one script, and so are those of bootcmd.
type Script struct {
	Stage    Stage
	Commands []shell.Command // their lines are the file's, or 0 where it is encoded
	Files    []File          // of runcmd: those that write_files has written by then
}

// Parse returns the scripts of user-data: a #cloud-config, a shell script, or a
// MIME archive of those, gzipped or not.
func Parse(data []byte) ([]Script, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return parse(data, true)
	}
	data, err := gunzip(data)
	if err != nil {
		return nil, err
	}
	return parse(data, true)
}

func gunzip(data []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipped, MaxSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot gunzip: %w", err)
	}
	return data, nil
}

func parse(data []byte, outermost bool) ([]Script, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	if start := strings.TrimLeft(text, " \t\n"); strings.HasPrefix(start, "## template:") {
		header, _, _ := strings.Cut(start, "\n")
		return parseTemplate(strings.Replace(text, header, "", 1), outermost)
	}
	return parseText(text, outermost)
}

func parseText(text string, outermost bool) ([]Script, error) {
	start := strings.TrimLeft(text, " \t\n")
	switch lower := strings.ToLower(start[:min(len(start), 20)]); {
	case strings.HasPrefix(lower, "#!"), strings.HasPrefix(lower, "#cloud-boothook"):
		if strings.HasPrefix(lower, "#!") && !shell.IsScript(start) {
			return nil, nil
		}
		commands, err := shell.Reader{}.Script(start, nil)
		if err != nil {
			return nil, fmt.Errorf("cannot parse the script: %w", err)
		}
		for i := range commands {
			commands[i].Line += strings.Count(text[:len(text)-len(start)], "\n")
		}
		return []Script{{Stage: UserScript, Commands: commands}}, nil
	case outermost && (strings.HasPrefix(lower, "content-type:") || strings.HasPrefix(lower, "mime-version:")):
		return parseArchive(start)
	}
	return parseConfig(text)
}

func parseArchive(text string) ([]Script, error) {
	body := bufio.NewReader(strings.NewReader(text))
	header, err := textproto.NewReader(body).ReadMIMEHeader()
	if err != nil {
		return nil, fmt.Errorf("cannot parse the MIME header: %w", err)
	}
	_, params, err := mime.ParseMediaType(header.Get("Content-Type"))
	if err != nil {
		return nil, fmt.Errorf("cannot parse the MIME header: %w", err)
	}
	var all []Script
	for parts, n := multipart.NewReader(body, params["boundary"]), 1; ; n++ {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a truncated archive
			return all, nil
		}
		var scripts []Script
		if err == nil {
			scripts, err = parsePart(part, text)
		}
		if err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", n, err)
		}
		all = append(all, scripts...)
	}
}

func parsePart(part *multipart.Part, archive string) ([]Script, error) {
	kind := part.Header.Get("Content-Type")
	if !strings.Contains(kind, "shellscript") && !strings.Contains(kind, "boothook") &&
		!strings.Contains(kind, "jinja2") && !strings.HasPrefix(kind, "text/cloud-config") {
		return nil, nil
	}
	var content io.Reader = part
	if strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") {
		content = base64.NewDecoder(base64.StdEncoding, part)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	scripts, err := parse(data, false)
	before, _, plain := strings.Cut(archive, string(data))
	offset := strings.Count(before, "\n")
	for _, script := range scripts {
		for i := range script.Files {
			if content := &script.Files[i].Content; plain {
				content.Line += offset
			} else {
				content.Line, content.Style = 0, 0
			}
		}
		for i := range script.Commands {
			if script.Commands[i].Line += offset; !plain {
				script.Commands[i].Line = 0
			}
		}
	}
	return scripts, err
}

func parseConfig(text string) ([]Script, error) {
	var config struct {
		BootCmd    []yaml.Node `yaml:"bootcmd"`
		RunCmd     []yaml.Node `yaml:"runcmd"`
		WriteFiles []File      `yaml:"write_files"`
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		return nil, explainYAML(text, err)
	}
	if err := checkKeys(&root); err != nil {
		return nil, err
	}
	if err := root.Decode(&config); err != nil {
		return nil, explainYAML(text, err)
	}
	reader := Reader(config.WriteFiles)
	boot, bootErr := join(BootCmd, config.BootCmd, reader)
	run, runErr := join(RunCmd, config.RunCmd, reader)
	run.Files = config.WriteFiles
	return []Script{boot, run}, errors.Join(bootErr, runErr)
}

func checkKeys(node *yaml.Node) error {
	if keys := len(node.Content) / 2; node.Kind == yaml.MappingNode && keys > maxKeys {
		return fmt.Errorf("line %d: a mapping has %d keys, want at most %d", node.Line, keys, maxKeys)
	}
	for _, child := range node.Content {
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func explainYAML(text string, err error) error {
	fault := strings.Join(strings.Fields(err.Error()), " ")
	if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(text)), "#cloud-config") {
		return fmt.Errorf("it is neither a #! script nor a #cloud-config: %s", fault)
	}
	if strings.Contains(fault, "mapping values are not allowed") {
		fault += `; quote a step or a value that holds ": "`
	}
	return fmt.Errorf("it is a #cloud-config with a YAML error: %s", strings.TrimPrefix(fault, "yaml: "))
}

// join makes one script of steps, as cloud-init does: a string goes in as it
// is, and a list is quoted.
func join(stage Stage, steps []yaml.Node, reader shell.Reader) (Script, error) {
	var text strings.Builder
	var lines []int // the file's line for each of the script's
	for _, step := range steps {
		first := step.Line
		if step.Alias != nil {
			step = *step.Alias
		}
		source := step.Value
		if step.Kind != yaml.ScalarNode {
			if step.Kind == yaml.MappingNode && len(step.Content) > 0 && step.Content[0].Kind == yaml.MappingNode {
				return Script{}, fmt.Errorf(`line %d: a step of %s is a Jinja expression, but the first line is not "## template: jinja"`, first, stage)
			}
			var argv []string
			if step.Decode(&argv) != nil {
				return Script{}, fmt.Errorf(`line %d: a step of %s must be a string or a list of strings; quote one that holds ": "`, first, stage)
			}
			source = shell.Quote(argv)
		}
		for i := range strings.Count(source, "\n") + 1 {
			if step.Style&yaml.LiteralStyle != 0 {
				lines = append(lines, step.Line+1+i)
			} else {
				lines = append(lines, first)
			}
		}
		if text.WriteString(source + "\n"); text.Len() > shell.MaxScript {
			break // and be refused below
		}
	}
	commands, err := reader.Script(text.String(), nil)
	if err != nil {
		return Script{}, fmt.Errorf("cannot parse %s as a shell script: %w", stage, err)
	}
	for i, c := range commands {
		commands[i].Line = lines[max(0, min(c.Line, len(lines))-1)]
	}
	return Script{Stage: stage, Commands: commands}, nil
}
