package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"readygate/gate/option"
	"readygate/gate/sys"
	"readygate/probes/files"
	"readygate/probes/machine"
	"readygate/probes/pki"
	"readygate/test/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func oneGate(name string) string { return "gates:\n  " + name + ": {checks: {file: /a}}\n" }

func TestConfDAddsUp(t *testing.T) {
	dir := t.TempDir()
	main := write(t, dir, "config.yaml", "gates: {main: {needs: b}}")
	write(t, dir, "conf.d/20-b.yml", oneGate("b"))
	write(t, dir, "conf.d/10-a.yaml", oneGate("a"))
	write(t, dir, "conf.d/empty.yaml", "")
	must(t, os.Symlink(os.DevNull, filepath.Join(dir, "conf.d/masked.yaml")))
	must(t, os.Symlink("me@host.1", filepath.Join(dir, "conf.d/.#a.yaml")))
	for _, leftover := range []string{"a.yaml~", ".a.yaml.swp", "#a.yaml#", "._a.yaml", "a.yaml.dpkg-old", "a.yaml.dpkg-dist", "a.yaml.rpmnew", "a.yaml.bak", "README", "old/a.yaml"} {
		write(t, dir, "conf.d/"+leftover, oneGate("a"))
	}
	names := func() (names string) {
		config, err := loader.Load(main)
		must(t, err)
		for _, g := range config.Gates {
			names += string(g.Name) + " "
		}
		return names
	}
	if got := names(); got != "main a b " {
		t.Errorf("got the gates %q", got)
	}
	must(t, os.Remove(main))
	if got := names(); got != "a b " {
		t.Errorf("with only conf.d, got the gates %q", got)
	}

	write(t, dir, "config.yaml", oneGate("a"))
	want := fmt.Sprintf(`%s/conf.d/10-a.yaml:2: gate "a" is defined twice; the first is at %s:2`, dir, main)
	if _, err := loader.Load(main); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestOnlyNoConfigAtAllIsNotExist(t *testing.T) {
	if _, err := loader.Load(filepath.Join(t.TempDir(), "config.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
	for want, prepare := range map[string]func(dir, main string){
		"config.yaml: is a pipe":      func(_, main string) { must(t, unix.Mkfifo(main, 0o644)) },
		"config.yaml: is a directory": func(_, main string) { must(t, os.Mkdir(main, 0o755)) },
		"config.yaml: is a device":    func(_, main string) { must(t, os.Symlink("/dev/zero", main)) },
		"config.yaml: is a link to":   func(_, main string) { must(t, os.Symlink("gone", main)) },
		"conf.d: not a directory":     func(dir, _ string) { must(t, unix.Mkfifo(filepath.Join(dir, "conf.d"), 0o644)) },
		"gone: no such file":          func(dir, _ string) { write(t, dir, "config.yaml", "env_files: "+dir+"/gone") },
		"env: is a pipe": func(dir, _ string) {
			must(t, unix.Mkfifo(filepath.Join(dir, "env"), 0o644))
			write(t, dir, "config.yaml", "env_files: -"+dir+"/env")
		},
		"limit of 1 MiB": func(dir, _ string) { must(t, os.Truncate(write(t, dir, "config.yaml", ""), 1<<34)) },
		"limit of 4 MiB": func(dir, _ string) {
			for i := range 5 {
				write(t, dir, fmt.Sprintf("conf.d/%d.yaml", i), strings.Repeat("#", sys.MaxFileSize))
			}
		},
		"the limit is 1000": func(dir, _ string) {
			for i := range maxFiles + 1 {
				write(t, dir, fmt.Sprintf("conf.d/%d.yaml", i), "")
			}
		},
	} {
		dir := t.TempDir()
		main := filepath.Join(dir, "config.yaml")
		prepare(dir, main)
		if _, err := loader.Load(main); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q that is not fs.ErrNotExist", err, want)
		}
	}
}

func TestVariables(t *testing.T) {
	root := t.TempDir()
	write(t, root, "etc/hostname", "# set by the image\nmaster-0\n")
	write(t, root, "etc/first", "DIR=/old\r\nNAMES=a,b\r\nUNUSED=$(secret)\r\n")
	write(t, root, "data/second", "DIR=/pki\nODD='x: {y}, #z ${DIR}'\nWAIT=90\n")
	must(t, os.Symlink("/data/second", filepath.Join(root, "etc/master-0")))
	main := write(t, root, "config.yaml", withChecks(
		"cert: {path: ${DIR}/${HOSTNAME}.crt, names: [${NAMES}, ${HOSTNAME}]}",
		"file: {path: /a$$b, contains: ${ODD} $${DIR} 5$, timeout: ${WAIT}}",
		"command: {run: [echo, ${DIR}, $$]}",
		"command: echo ${UNSET:-x} $$"))
	write(t, root, "conf.d/env.yaml", "env_files: [/etc/first, -/etc/none, /etc/${HOSTNAME}]")
	underRoot := Loader{Kinds: loader.Kinds, Root: root}
	config, err := underRoot.Load(main)
	must(t, err)

	checks := config.Gates[0].Checks
	cert, file := checks[0].Probe.(*pki.Cert), checks[1].Probe.(*files.File)
	got := []any{cert.Path, cert.Names, file.Path, file.Contains, checks[1].Timeout.Seconds(),
		checks[2].Probe.(*machine.Command).Run.Argv, checks[3].Probe.(*machine.Command).Run.Shell, config.Sources.Hostname}
	want := []any{option.Path("/pki/master-0.crt"), option.List{"a", "b", "master-0"}, option.Path("/a$b"), "x: {y}, #z ${DIR} ${DIR} 5$", 90.0,
		[]string{"echo", "${DIR}", "$$"}, "echo ${UNSET:-x} $$", "master-0"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}

	// The copy needs none of the files, and follows the host's name.
	stored, err := json.Marshal(config.Sources)
	must(t, err)
	if strings.Contains(string(stored), "UNUSED") {
		t.Errorf("the copy holds a variable that no gate uses: %s", stored)
	}
	var sources Sources
	must(t, json.Unmarshal(stored, &sources))
	must(t, os.RemoveAll(root))
	write(t, root, "etc/hostname", "master-0")
	restored, err := underRoot.Restore(sources)
	must(t, err)
	if !reflect.DeepEqual(restored.Sources, config.Sources) || meaning(restored) != meaning(config) {
		t.Errorf("restored:\n%swant:\n%s", meaning(restored), meaning(config))
	}
	write(t, root, "etc/hostname", "master-1")
	restored, err = underRoot.Restore(sources)
	must(t, err)
	if id := restored.Gates[0].Checks[0].ID; id != "cert:${DIR}/master-1.crt" {
		t.Errorf("after a change of name, got %s", id)
	}
	sources.Version++
	if _, err := underRoot.Restore(sources); err == nil {
		t.Error("a copy of a later version was restored")
	}
}

func TestHostnameIsTheKernels(t *testing.T) {
	t.Setenv("HOSTNAME", "from-the-environment")
	name, err := os.Hostname()
	must(t, err)
	if id := parseCheck(t, "file: /${HOSTNAME}").ID; string(id) != "file:/"+name {
		t.Errorf("got %s on host %s", id, name)
	}
	if parse(t, withChecks("command: echo ${HOSTNAME}")).Sources.Hostname != "" {
		t.Error("a command's text counts as a use of the host's name")
	}
}

func TestAnEmptyVariableIsRefusedInsideAValue(t *testing.T) {
	path := write(t, t.TempDir(), "env", "UNUSED=\nNODE=\n")
	for _, check := range []string{"file: /pki/${NODE}", "file: /pki/${NODE}*", `tcp: "${NODE}:22"`} {
		_, err := loader.Parse("c.yaml", []byte("env_files: "+path+"\n"+withChecks(check)))
		if err == nil || !strings.HasSuffix(err.Error(), "${NODE} is empty; it is set at "+path+":2") {
			t.Errorf("%s gives %v", check, err)
		}
	}
}

func TestEnvFiles(t *testing.T) {
	for text, want := range map[string]string{
		"A=1":                      "1",
		"  export A = a  b  \n":    "a  b",
		"A=1\nA=2\n#A=3\n; A=4\n":  "2",
		"# it's\nset -a\nA=a#b=c":  "a#b=c",
		`A="a \"b\" \$c \n"`:       `a "b" $c \n`,
		`A='a \ $b'`:               `a \ $b`,
		"A=a\\\nb":                 "ab",
		"B=\"x\nA=2\"\nA=\"a\nb\"": "a\nb",
		"\ufeffA=\"a\" \r\n":       "a",
		"A=":                       "!${A} is empty",
		"\nA=$B":                   "!env:2, has a \"$\"",
		"A=\"`id`\"":               "!a shell would expand",
		"A=a # why":                "!comment",
		"A=\"a\" # why":            "!comment",
		`A=a"b"`:                   "!quote in mid-value",
		"A=“a”":                    "!curly quote",
		"A=1\nB='a\n":              "!env:2: the value of B has a quote that is not closed",
	} {
		path := write(t, t.TempDir(), "env", text)
		config, err := loader.Parse("c.yaml", []byte("env_files: "+path+"\n"+withChecks("file: {path: /a, contains: ${A}}")))
		if part, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
				t.Errorf("%q gives %v, want one error with %q", text, err, part)
			}
		} else if err != nil {
			t.Errorf("%q gives %v", text, err)
		} else if got := config.Sources.Variables["A"]; got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestOnlyPublicFilesAreQuotedInPublic(t *testing.T) {
	for _, private := range []string{"", "etc", "etc/config.yaml", "etc/conf.d/a.yaml", "env"} {
		dir := fixture.Dir(t)
		main := write(t, dir, "etc/config.yaml", "gates: {g: {timeout: '${A}', checks: [file: /a]}}")
		write(t, dir, "etc/conf.d/a.yaml", "env_files: "+write(t, dir, "env", "A=hunter2"))
		want := main + ":1: not valid; the config is private, so run `readygate validate` as root to see why"
		if private != "" {
			must(t, os.Chmod(filepath.Join(dir, private), 0o750))
		}
		_, err := loader.Load(main)
		if private == "" {
			want = err.Error()
		}
		if got := Public(fmt.Errorf("%w", err)); got != want || strings.Contains(err.Error(), "hunter2") == (private == "env") {
			t.Errorf("with %q private, root sees %q and others %q", private, err, got)
		}
	}
}
