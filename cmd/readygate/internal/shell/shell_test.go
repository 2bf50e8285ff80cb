package shell

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
)

// fates says what becomes of a failure of the command "w".
func fates() map[string]Fate {
	return map[string]Fate{
		"w":                                       Fails,
		"w; true":                                 Overwritten,
		"w || exit; true":                         Fails,
		"w || exit $?; true":                      Fails,
		"w || exit 0; true":                       Ignored,
		"w || true":                               Ignored,
		"w || :":                                  Ignored,
		"w || echo late":                          Ignored,
		"w || { echo late; exit 1; }; true":       Fails,
		"w || { echo late; exit; }; true":         Ignored,
		"w || (echo late; exit 1); true":          Overwritten,
		`w || failed=1; [ -z "$failed" ]`:         Handled,
		"w || { false; echo late; }":              Overwritten,
		"w || false":                              Fails,
		"die() { echo; exit 1; }; w || die; :":    Fails,
		"w && true":                               Fails,
		"w && true; true":                         Overwritten,
		"w && true || exit; true":                 Fails,
		"set -e; w; true":                         Fails,
		"set -o errexit; w; true":                 Fails,
		"set -e; set +e; w; true":                 Overwritten,
		"set -e; w && true; true":                 Overwritten,
		"set -e; true && w; true":                 Fails,
		"set -e; (w; true); true":                 Fails,
		"set -e; w | cat; true":                   Piped,
		"set -euo pipefail; w | cat; true":        Fails,
		"(set -e); w; true":                       Overwritten,
		"(w || exit); true":                       Overwritten,
		"w & true":                                Background,
		"exec w; true":                            Fails,
		"w; exit":                                 Handled,
		"w; [ $? = 0 ] || exit 1; true":           Handled,
		"w; f() { true; [ $? -eq 0 ]; }; echo":    Overwritten,
		"w; { true; [ $? -eq 0 ]; }; echo":        Overwritten,
		"w; { [ $? -eq 0 ] || exit 1; }; echo":    Handled,
		"w; echo $?":                              Overwritten,
		"if ! w; then exit 1; fi; true":           Handled,
		"if ! w; then echo no; fi; true":          Unheeded,
		"if ! w; then echo no; exit; fi":          Unheeded,
		"if ! w; then false; fi; true":            Unheeded,
		"if ! w; then echo no; false; fi":         Handled,
		"if w; then true; else echo no; fi":       Unheeded,
		"if w; then true; else exit; fi; true":    Handled,
		"if ! w; then exit $?; fi":                Unheeded,
		`if ! w; then rc=$?; exit "$rc"; fi`:      Unheeded,
		"if ! w; then rc=1; exit $rc; fi":         Handled,
		"if w; then :; else exit $?; fi; :":       Handled,
		"d() { exit $1; }; if ! w; then d $?; fi": Unheeded,
		"d() { exit $1; }; w || d $?; :":          Fails,
		"w || { echo late; exit $?; }; :":         Ignored,
		"w || { rc=$?; echo; exit $rc; }; :":      Handled,
		"w; true || exit $?":                      Overwritten,
		"w; if ! true; then exit $?; fi":          Overwritten,
		"w; if [ $? != 0 ]; then exit 1; fi":      Handled,
		"x=$(w); true":                            Overwritten,
		"x=$(w) || exit; true":                    Fails,
		"set -e; x=`w`; true":                     Fails,
		"x=$(w || exit); true":                    Overwritten,
		"x=$(w) y=$(true)":                        Substituted,
		"set -e; export x=$(w)":                   Substituted,
		`echo "a $(w)" || exit`:                   Substituted,
		"for x in $(w); do :; done":               Substituted,
		"cat <(w)":                                Substituted,
		"echo '$(w)'; w":                          Fails,
		"eval 'w || exit'; true":                  Fails,
		"command w; true":                         Overwritten,
		"if true; then w; fi":                     Fails,
		"if true; then w; fi; true":               Overwritten,
		"f() { w; }; f || exit; true":             Fails,
		"f() { w; true; }; f":                     Overwritten,
		"set -e; f() { w; true; }; f || exit":     Overwritten,
		"set -e; sh -c 'w; true'":                 Overwritten,
		"sh -ec 'w; true' || exit; true":          Fails,
		"env A=1 timeout -k 5 60 nice -n 1 w":     Fails,
		"cat >/dev/null <<E\nw || true\nE\nw\n":   Fails,
	}
}

func TestFates(t *testing.T) {
	for script, want := range fates() {
		commands, err := Reader{}.Script(script, nil)
		commands = slices.DeleteFunc(commands, func(c Command) bool { return c.Program() != "w" })
		if err != nil || len(commands) != 1 || commands[0].Fate != want {
			t.Errorf("%s: got %+v, %v; want fate %q", script, commands, err, want)
		}
	}
}

func TestArguments(t *testing.T) {
	files := map[string]string{"/run.sh": "#!/bin/sh\n. /vars\ncd /srv\nexec p $OPTS \"$@\"", "/vars": "OPTS='-a 1'", "/loop": "#!/bin/sh\n/loop; /loop; p"}
	reader := Reader{ReadFile: func(path string) ([]byte, error) {
		if text, ok := files[path]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}}
	for script, want := range map[string]string{
		`p "a b" 'c$d' e\ f "\$\g"`:     `p|a b|c$d|e f|$\g`,
		`p $E "$E" ${U:-x} --n=$(id)`:   "p|1|2|1 2|x|--n=" + Unknown,
		`/run.sh 'b c'`:                 "p|-a|1|b c",
		`bash /run.sh`:                  "p|-a|1",
		`readygate exec g -- env p -x`:  "p|-x",
		`sh -c 'p "$1"' sh 'a b'`:       "p|a b",
		`cloud-init-per once n p a`:     "p|a",
		`flock -w 5 /lock p -c a`:       "p|-c|a",
		`flock /lock -c 'p a'`:          "p|a",
		`su - root -c "p a"`:            "p|a",
		`su --command='p a' root`:       "p|a",
		`runuser -u etcd -- p -c a`:     "p|-c|a",
		`systemd-cat -t n setsid p`:     "p",
		`command -v p`:                  "command|-v|p",
		`/loop`:                         "p",
		Quote([]string{"p", `it's $E`}): "p|it's $E",
	} {
		commands, err := reader.Script(script, map[string]string{"E": "1 2"})
		if err != nil || len(commands) == 0 || strings.Join(commands[len(commands)-1].Argv, "|") != want {
			t.Errorf("%s: got %+v, %v; want %q", script, commands, err, want)
		}
	}
}

func TestArgumentsThatAScriptChanges(t *testing.T) {
	for script, want := range map[string]string{
		`set -- -d /x "$@"; exec p "$@"`:   "p|-d|/x|one|two",
		`set --; p "$@"`:                   "p",
		`set -eo pipefail; p "$@"`:         "p|one|two",
		`shift; p -d "$1"`:                 "p|-d|two",
		`shift 2; p "$@"`:                  "p",
		`shift $N; p "$@"`:                 "p|" + Unknown,
		`p "${@:2}"`:                       "p|" + Unknown,
		`D=/a; read -r D </f; p $D`:        "p|" + Unknown,
		`D=/a; unset D; p ${D:-/b}`:        "p|/b",
		`A=-a; B=" -b"; p $A$B "$A$B"`:     "p|" + Unknown + "|-a -b",
		`A="1 -b"; p -a=$A c\ d`:           "p|" + Unknown + "|c d",
		`A="1 -b"; p "-a="$A`:              "p|" + Unknown,
		`set -oue pipefail; p "$@"`:        "p|one|two",
		`set -oo errexit pipefail; p "$@"`: "p|one|two",
		`set -- $(cat /f); shift; p "$@"`:  "p|" + Unknown,
		`set -- $(cat /f); p ${2:-/d}`:     "p|" + Unknown,
		`D=/a; unset -f D; p ${D:-/b}`:     "p|/a",
	} {
		commands := Reader{}.Argv([]string{"sh", "-c", script, "sh", "one", "two"}, nil)
		if got := strings.Join(commands[len(commands)-1].Argv, "|"); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

// splits has the arguments that p gets, or Unknown for those that are not worked out.
func splits() map[string]string {
	return map[string]string{
		`A="-a  -b"; E=; p $A $E`:                      "-a|-b",
		`IFS=$'\n\t'; A="/a b"; E=; p $A -d=$A $E`:     "/a b|-d=/a b",
		`IFS=$'\n\t'; A=$'-a\n-b'; p $A`:               "-a|-b",
		`IFS=; A="-a -b"; p $A`:                        "-a -b",
		`IFS=,; A="/a b"; E=; p $A $E`:                 "/a b",
		`IFS=,; A=-a,-b; p $A`:                         Unknown,
		`IFS=,; A=1,-b; p -a=$A`:                       Unknown,
		`IFS=,; A=1,2; p "-a=$A" -b=1,2`:               "-a=1,2|-b=1,2",
		`IFS=$(echo ,); A=-a,-b; p $A`:                 Unknown,
		`OLD=$IFS; IFS=,; IFS=$OLD; A="-a -b,c"; p $A`: "-a|-b,c",
		`IFS=,; unset IFS; A="-a -b,c"; p $A`:          "-a|-b,c",
		`IFS=, bash -c 'A="-a -b,c"; p $A'`:            "-a|-b,c",
		`f() { local IFS=,; }; f; A="-a -b"; p $A`:     Unknown,
		`p $'\e'`: Unknown,
	}
}

func TestWhereAVariableIsSplit(t *testing.T) {
	for script, want := range splits() {
		commands := Reader{}.Argv([]string{"bash", "-c", script}, nil)
		if got := strings.Join(commands[len(commands)-1].Argv[1:], "|"); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestWhoRunsItAndHowSurely(t *testing.T) {
	reader := Reader{Dir: "/srv", ReadFile: func(path string) ([]byte, error) {
		if path == "/srv/vars" {
			return []byte("A=1"), nil
		}
		return nil, fs.ErrNotExist
	}}
	for script, want := range map[string]struct {
		user   string
		unsure bool
	}{
		"runuser -u etcd -- p":                     {user: "etcd"},
		"runuser -l etcd -c 'env p'":               {user: "etcd"},
		"su -s /bin/sh -c p etcd":                  {user: "etcd"},
		"sudo p":                                   {user: "root"},
		"sudo -uetcd --group=g p":                  {user: "etcd:g"},
		"setpriv --reuid=5 --regid 6 --nnp p":      {user: "5:6"},
		"gosu etcd:g sh -c 'exec p'":               {user: "etcd:g"},
		". ./vars; cd /a || exit; cd /b && exec p": {},
		". ./other; p":                             {unsure: true},
		"if a; then A=1; else A=2; fi; p":          {unsure: true},
		"[ -f x ] && A=1; p":                       {unsure: true},
		"a || A=1; p":                              {unsure: true},
	} {
		commands := reader.Argv([]string{"sh", "-c", script}, nil)
		if got := commands[len(commands)-1]; got.Program() != "p" || got.User != want.user || got.Unsure != want.unsure {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
}

func FuzzScript(f *testing.F) {
	for script := range fates() {
		f.Add(script)
	}
	f.Add("a=aaaa; f() { a=$a$a; f $a \"$@\" \"$@\"; f; }; f")
	f.Fuzz(func(t *testing.T, script string) {
		commands, _ := Reader{}.Script(script, nil)
		for _, c := range commands {
			if len(c.Argv) == 0 {
				t.Errorf("a command with no program: %+v", c)
			}
		}
	})
}
