// Package cloudinit reads user-data as cloud-init does, into the files that it
// writes and the shell scripts that it runs.
package cloudinit

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
)

// MaxSize is the size of the largest user-data that is read, after gunzip.
const MaxSize = 4 << 20

// A Stage is the part of user-data that a script comes from.
type Stage string

// The stages. The first two run before any service starts.
const (
	BootHook   Stage = "boothook"
	BootCmd    Stage = "bootcmd"
	RunCmd     Stage = "runcmd"
	UserScript Stage = "script"
)

// IsEarly reports whether the rest of the boot waits for the stage.
func (s Stage) IsEarly() bool { return s == BootHook || s == BootCmd }

// UserData is what cloud-init makes of a file. A line is one of that file, or 0 where it is encoded.
type UserData struct {
	Path  string
	Steps []Step   // in the order in which they run
	Paths []string // of write_files
	Notes []Note

	byPath map[string][]file
}

// A Step is one command that cloud-init runs. Its Line is the user-data's.
type Step struct {
	shell.Command
	Stage Stage
}

// A Note is about something that is not read, or that cloud-init will not use.
type Note struct {
	Line   int
	Text   string
	Remedy string // if it is surely a mistake
}

// Read reads a file of user-data.
func Read(name string) (*UserData, error) {
	r, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	u, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the user-data %s: %w", name, err)
	}
	u.Path = name
	return u, nil
}

// A reader gathers the parts of one user-data.
type reader struct {
	UserData
	text    string // of the whole, to find a part's line in
	unread  int    // where in text the next part may begin
	room    int    // for what gzip and archives unpack
	parts   int
	lists   map[string][]*yaml.Node // of the merged #cloud-config
	hooks   []part
	scripts map[string]part // by a key that sorts as they run
}

func parse(data []byte) (*UserData, error) {
	r := &reader{room: MaxSize, lists: map[string][]*yaml.Node{}, scripts: map[string]part{}}
	if err := r.readWhole(data); err != nil {
		return nil, err
	}
	if err := r.readFiles(); err != nil {
		return nil, err
	}
	r.scripts[scriptKey(userScript, "runcmd")] = part{kind: cloudConfig}
	var errs []error
	for _, hook := range r.hooks {
		errs = append(errs, r.addScript(BootHook, hook))
	}
	errs = append(errs, r.join(BootCmd))
	for _, key := range slices.Sorted(maps.Keys(r.scripts)) {
		errs = append(errs, r.addScript(UserScript, r.scripts[key]))
	}
	return &r.UserData, cmp.Or(errs...)
}

func (r *reader) note(line int, text string) { r.Notes = append(r.Notes, Note{Line: line, Text: text}) }

// scriptKey sorts the scripts of one kind by their file names, as cloud-init cleans them.
func scriptKey(kind, name string) string {
	order := slices.Index([]string{userScript + "-per-once", userScript + "-per-boot", userScript + "-per-instance", userScript}, kind)
	return strconv.Itoa(order) + regexp.MustCompile(`[^\w.()-]`).ReplaceAllString(strings.ReplaceAll(name, "/", "_"), "")
}

func (r *reader) addScript(stage Stage, p part) error {
	if p.kind == cloudConfig { // the place of runcmd among the scripts
		return r.join(RunCmd)
	}
	text := strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(p.text, blank), "#cloud-boothook"), blank)
	if strings.HasPrefix(text, "#!") && !shell.IsScript(text) {
		r.note(p.lineOf(1), "a script for another interpreter than a shell is not read")
		return nil
	}
	skipped := strings.Count(p.text, "\n") - strings.Count(text, "\n")
	return r.addSteps(stage, "the script "+gate.OneLine(p.name), text, func(line int) int { return p.lineOf(skipped + line) })
}

func (r *reader) addSteps(stage Stage, name, script string, lineOf func(int) int) error {
	commands, err := r.Commands(script)
	if err != nil {
		return fmt.Errorf("cannot parse %s: %w", name, err)
	}
	for _, c := range commands {
		c.Line = lineOf(c.Line)
		r.Steps = append(r.Steps, Step{c, stage})
	}
	return nil
}

// Commands returns those of a shell script, and of the written files that it runs.
func (u *UserData) Commands(script string) ([]shell.Command, error) {
	commands, err := shell.Reader{ReadFile: u.ReadFile}.Script(script, nil)
	for _, c := range commands {
		for i, arg := range c.Argv {
			c.Argv[i] = strings.ReplaceAll(arg, Placeholder, shell.Unknown)
		}
	}
	return commands, err
}
