package unitfile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

const (
	etc = AdminDir + "/"
	lib = "/usr/lib/systemd/system/"
)

// image writes files under a new root. Content "-> X" makes a symlink, and "|" a FIFO.
func image(t testing.TB, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for path, content := range files {
		path = filepath.Join(root, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else if content == "|" {
			must(t, syscall.Mkfifo(path, 0o644))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return root
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, name gate.Unit, files map[string]string) *Unit {
	t.Helper()
	tree, err := Open(image(t, files))
	must(t, err)
	unit, err := tree.Load(name)
	must(t, err)
	return unit
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func TestFindsTheUnitFile(t *testing.T) {
	const text = "[Service]\n"
	tree, err := Open(image(t, map[string]string{
		"/lib":                 "-> /usr/lib",
		lib + "vendor.service": text,
		lib + "both.service":   text, etc + "both.service": text,
		lib + "masked.service": text, etc + "masked.service": "-> /dev/null",
		lib + "empty.service": text, etc + "empty.service": "",
		lib + "self.service": text, etc + "self.service": "-> /lib/systemd/system/self.service",
		etc + "alias.service":  "-> ../../../lib/systemd/system/both.service",
		etc + "linked.service": "-> /opt/other.service", "/opt/other.service": text,
		etc + "escape.service":   "-> ../../../../../../../../etc/passwd",
		etc + "dangling.service": "-> /opt/gone.service",
		etc + "loop-a.service":   "-> loop-b.service", etc + "loop-b.service": "-> loop-a.service",
		lib + "member@.service": text, etc + "peer@.service": "-> /lib/systemd/system/member@.service",
	}))
	must(t, err)
	for name, want := range map[gate.Unit]string{
		"vendor.service":   "vendor.service loaded /lib/systemd/system/vendor.service []",
		"alias.service":    "both.service loaded /etc/systemd/system/both.service [alias.service]",
		"masked.service":   "masked.service masked /etc/systemd/system/masked.service []",
		"empty.service":    "empty.service masked /etc/systemd/system/empty.service []",
		"self.service":     "self.service loaded /lib/systemd/system/self.service []",
		"linked.service":   "linked.service loaded /etc/systemd/system/linked.service []",
		"escape.service":   "escape.service not-found  []",
		"dangling.service": "dangling.service not-found  []",
		"loop-a.service":   "loop-a.service not-found  [loop-a.service]",
		"peer@1.service":   "member@1.service loaded /lib/systemd/system/member@.service [peer@1.service]",
	} {
		u, err := tree.Load(name)
		must(t, err)
		equal(t, string(name), fmt.Sprintf("%s %s %s %s", u.Name, u.State, u.Path, u.Aliases), want)
	}
	if names := tree.Names(); !slices.Contains(names, "member@.service") || slices.Contains(names, "alias.service") {
		t.Errorf("Names() = %v, want templates and no aliases", names)
	}
}

func TestEachEditIsSeenAtOnce(t *testing.T) {
	root := image(t, map[string]string{etc + "a.service": "[Service]"})
	for i := range 200 {
		if i%50 == 0 {
			time.Sleep(2 * clockTick) // so that a listing is kept
		}
		_, err := Open(root)
		must(t, err)
		alias := fmt.Sprintf("b%d.service", i)
		must(t, os.Symlink("a.service", filepath.Join(root, etc, alias)))
		tree, err := Open(root)
		must(t, err)
		equal(t, alias, tree.Canonical(gate.Unit(alias)), "a.service")
	}
}

func TestDropInsApplyByNameAndShadow(t *testing.T) {
	u := load(t, "kube-api@a.service", map[string]string{
		lib + "kube-api@.service":            "[Service]\nUser=file\nExecStartPre=/one",
		lib + "kube-api@.service.d/10.conf":  "[Service]\nUser=shadowed",
		etc + "kube-api@a.service.d/10.conf": "[Service]\nExecStartPre=\nExecStartPre=/two",
		etc + "service.d/05.conf":            "[Service]\nUser=all",
		etc + "service.d/20.conf":            "[Service]\nUser=shadowed",
		lib + "kube-.service.d/20.conf":      "[Service]\n\nUser=%i",
		lib + "kube-api@.service.d/30.conf":  "[Service]\nUser=masked",
		etc + "kube-api@.service.d/30.conf":  "-> /dev/null",
		etc + "kube-api@.service.d/40.conf~": "[Service]\nUser=leftover",
		etc + "kube-api@.service.d/.50.conf": "[Service]\nUser=hidden",
	})
	equal(t, "drop-ins", u.DropIns, []string{
		etc + "service.d/05.conf", etc + "kube-api@a.service.d/10.conf", lib + "kube-.service.d/20.conf", etc + "kube-api@.service.d/30.conf",
	})
	last, _ := u.Last("Service", "User")
	equal(t, "source", last.Source.String(), lib+"kube-.service.d/20.conf:3")
	equal(t, "User=", u.Value("Service", "User"), "a")
	equal(t, "ExecStartPre=", u.List("Service", "ExecStartPre")[0].Value, "/two")
	plain := u.Without(func(string) bool { return true })
	equal(t, "User= without drop-ins", plain.Value("Service", "User"), "file")
}

func TestParse(t *testing.T) {
	const text = "Early=1\n[Unit]\n # note \\\nA = b c \n;x=y\nnonsense\n[Service]\nB=one \\\n# skipped\n two\\\\\nC=end\\"
	want := []Setting{
		{"Unit", "A", "b c", gate.Position{File: "f", Line: 4}},
		{"Service", "B", `one   two\\`, gate.Position{File: "f", Line: 8}},
		{"Service", "C", "end", gate.Position{File: "f", Line: 11}},
	}
	equal(t, "LF", Parse("f", []byte(text)), want)
	equal(t, "BOM and CRLF", Parse("f", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))), want)
}

func TestDependencies(t *testing.T) {
	u := load(t, "a.target", map[string]string{
		lib + "a.target":                    "[Unit]\nWants=alias.service %p.socket\nWants=\nAfter=c.service",
		lib + "b.service":                   "[Service]",
		etc + "alias.service":               "-> " + lib + "b.service",
		etc + "a.target.wants/d.service":    "-> " + lib + "d.service",
		lib + "a.target.wants/e.service":    "-> ../e.service",
		etc + "a.target.wants/e.service":    "-> /dev/null",
		lib + "a.target.requires/f.service": "-> ../f.service",
	})
	var got []string
	for _, d := range u.Dependencies("Wants", "Requires") {
		got = append(got, d.Key+" "+string(d.Unit))
	}
	equal(t, "dependencies", got, []string{"Wants b.service", "Wants a.socket", "Wants d.service", "Requires f.service"})
}

func TestCommands(t *testing.T) {
	env := Environment{"ARGS": `--a 'b c'`, "ONE": "x y"}
	for line, want := range map[string]string{
		`-+/bin/a "b c" d'e f'g ""`:                       `-+["/bin/a" "b c" "de fg" ""]`,
		`/bin/a $ARGS ${ONE} -${ONE}- $NONE ${NONE}`:      `["/bin/a" "--a" "b c" "x y" "-x y-" ""]`,
		`/bin/a $$ONE a$ONE ${ONE:-z} ${ONE`:              `["/bin/a" "$ONE" "a$ONE" "${ONE:-z}" "${ONE"]`,
		`:/bin/a $ONE`:                                    `:["/bin/a" "$ONE"]`,
		`@/bin/a name b`:                                  `@["/bin/a" "b"]`,
		`/bin/a \; ";" ; -/bin/b`:                         `["/bin/a" ";" ";"]-["/bin/b"]`,
		`/bin/a \x41\s\t\101\u00e9 \d`:                    `["/bin/a" "A \tAé" "\\d"]`,
		`/bin/a %n %N %p %i %I %f %j %H %l %t 100%% %b %`: `["/bin/a" "my-db@a-b\\x2dc.service" "my-db@a-b\\x2dc" "my-db" "a-b\\x2dc" "a/b-c" "/a/b-c" "db" "m0.example" "m0" "/run" "100%" "%b" "%"]`,
	} {
		u := load(t, `my-db@a-b\x2dc.service`, map[string]string{lib + "my-db@.service": "[Service]\nExecStart=" + line, "/etc/hostname": "# name\nm0.example\n"})
		commands, err := u.Commands("ExecStart")
		must(t, err)
		got := ""
		for _, c := range commands {
			argv, err := c.Expand(env)
			must(t, err)
			got += fmt.Sprintf("%s%q", c.Prefix, argv)
		}
		equal(t, line, got, want)
	}
}

func TestEnvironment(t *testing.T) {
	u := load(t, "a.service", map[string]string{
		lib + "a.service": `[Service]
Environment=RESET=1
Environment=
Environment="A=unit one" B=%p GONE=1
EnvironmentFile=-/etc/optional
EnvironmentFile=/etc/env/*.conf
EnvironmentFile=/etc/missing
UnsetEnvironment=GONE`,
		"/etc/env/1.conf": "# A=no\r\n A = file  one \r\nC=\"two\nlines \\\" \\n\"\nexport D=1\nE='$A' \"b\"\nF=a\\\nb # c\n",
	})
	env, err := u.Environment()
	if err == nil || !strings.Contains(err.Error(), "a.service:7") || strings.Contains(err.Error(), "optional") {
		t.Errorf("error = %v, want one for line 7 only", err)
	}
	equal(t, "environment", env, Environment{"A": "file  one", "B": "a", "C": "two\nlines \" \\n", "E": "$Ab", "F": "ab # c"})
}

func TestBadInputIsRefused(t *testing.T) {
	big := strings.Repeat("x", sys.MaxFileSize-100)
	many := map[string]string{}
	for i := range 5 {
		many[fmt.Sprintf("%sa.service.d/%d.conf", etc, i)] = big
	}
	for want, files := range map[string]map[string]string{
		"want a regular file":                {etc + "a.service": "|"},
		"larger than the limit of 1 MiB":     {etc + "a.service": big + big},
		"larger than the limit of 4 MiB":     many,
		"too many levels of symbolic links":  {etc + "a.service": "-> /opt/a", "/opt/a": "-> a"},
		"a.service:2: ExecStart=: a quote":   {etc + "a.service": "[Service]\nExecStart=/bin/a 'b"},
		"the command expands past the limit": {etc + "a.service": "[Service]\nExecStart=/a $A $A $A $A ${A}\nEnvironment=A=" + big},
	} {
		tree, err := Open(image(t, files))
		must(t, err)
		u, err := tree.Load("a.service")
		if err == nil {
			_, err = firstArgv(u)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
	if _, err := new(Tree).Load("../a.service"); err == nil {
		t.Error("a path was taken as a unit's name")
	}
}

func firstArgv(u *Unit) ([]string, error) {
	env, _ := u.Environment()
	commands, err := u.Commands("ExecStart")
	if len(commands) == 0 {
		return nil, err
	}
	return commands[0].Expand(env)
}

func FuzzUnit(f *testing.F) {
	f.Add("[Service]\nEnvironment=\"A=b c\"\nExecStart=@-/bin/a \\\n 'x\\x41' $A ${A} %i ; b\n[Unit]\nAfter=%p@.service")
	f.Add("A=\"b\\\n\" 'c'\nB=\\")
	tree := &Tree{root: f.TempDir()}
	f.Fuzz(func(t *testing.T, text string) {
		u := &Unit{Name: "a@b.service", Settings: Parse("f", []byte(text)), tree: tree}
		for _, s := range u.Settings {
			if s.Source.Line < 1 || s.Source.Line > len(text) || strings.ContainsAny(s.Key+s.Value, "\n\r") {
				t.Errorf("bad setting %+v", s)
			}
		}
		if argv, err := firstArgv(u); err != nil && argv != nil {
			t.Errorf("both %q and %v", argv, err)
		}
		for _, d := range u.Dependencies("After") {
			if strings.Contains(string(d.Unit), "/") {
				t.Errorf("bad dependency %+v", d)
			}
		}
	})
}

func FuzzQuote(f *testing.F) {
	for _, arg := range []string{"", ";", `\;`, "a b", "%n", "$A", "${A}", `"'\`, "a\nExecStart=/b", "é\xff"} {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		arg = strings.ReplaceAll(arg, "\x00", "") // no argument can hold one
		text := "[Service]\nExecStart=/bin/a " + Quote(arg) + " end\n"
		argv, err := firstArgv(&Unit{Name: "a.service", Settings: Parse("f", []byte(text)), tree: &Tree{}})
		must(t, err)
		equal(t, text, argv, []string{"/bin/a", arg, "end"})
	})
}
