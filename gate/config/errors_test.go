package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"readygate/gate/sys"
)

// refusal returns the errors of a config that must have some.
func refusal(t *testing.T, text string) *Errors {
	t.Helper()
	_, err := loader.Parse("c.yaml", []byte(text))
	errs, ok := errors.AsType[*Errors](err)
	if !ok {
		t.Fatalf("got %v, want an *Errors for:\n%.2000s", err, text)
	}
	return errs
}

// Each config has one fault, which gives one error.
func TestErrors(t *testing.T) {
	gateWith := func(key string) string { return withChecks("file: /a") + "    " + key + "\n" } // on line 5
	turn := func(value string) string {
		return withChecks("etcd: 'http://a:1'") + "    one_at_a_time: " + value + "\n  api: {checks: {file: /a}}\n"
	}
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{gateWith("needs:"), 5, "needs has no value"},
		{gateWith("holds: # etcd"), 5, "holds has no value"},
		{toUTF16("gates: {}", binary.LittleEndian), 0, "UTF-16 with no byte order mark"},
		// Words.
		{"gate:\n  g: {}\n", 1, `unknown key "gate"; did you mean "gates"?`},
		{gateWith("hold: etcd"), 5, `gate "g": unknown key "hold"; did you mean "holds"?`},
		{gateWith("colour: red"), 5, "want checks, needs, holds, enforce, provided_by, timeout, stable_for or one_at_a_time"},
		{withChecks("flie: /a"), 4, `unknown kind of check "flie"; did you mean "file"?`},
		{withChecks("file:\n          path: /a\n          onwer: etcd"), 6, `gate "g", file check: unknown option "onwer"; did you mean "owner"?`},
		{withChecks("file: /a\n        advisry: true"), 5, `did you mean "advisory"?`},
		{withChecks("file: {path: /a, type: dirctory}"), 4, `did you mean "directory"?`},
		{gateWith("needs: [ectd]") + "  etcd: {checks: {file: /a}}", 5, `needs: unknown gate "ectd"; did you mean "etcd"?`},
		{turn("{until: apii}"), 5, `until: unknown gate "apii"; did you mean "api"?`},
		// Values.
		{gateWith("timeout: 10 minuts"), 5, `timeout: "10 minuts" is not a duration: unknown unit "minuts"; did you mean "minutes"?`},
		{gateWith("timeout: 0"), 5, `write "never"`},
		{gateWith("timeout: [1m]"), 5, "found a list, want a single value"},
		{gateWith("timeout: 3s\n    stable_for: 5s"), 2, `the stable_for of gate "g" (5s) must be shorter than timeout (3s)`},
		{gateWith("stable_for: 15m"), 2, "(15m) must be shorter than timeout (10m)"},
		{gateWith("stable_for: 3s") + "  mid: {needs: g}\n  top: {needs: mid, timeout: 2s}", 7, `the stable_for of gate "g" (3s) must be shorter than timeout (2s)`},
		{withChecks("file: {path: /a, timeout: never}"), 4, `"never" is not a duration`},
		{withChecks("file: {path: /a, interval: 0}"), 4, "interval: must be longer than 0"},
		{withChecks("file: pki/a"), 4, `"pki/a" is not an absolute path`},
		{withChecks("file: {path: /a, at_least: two}"), 4, `at_least: "two" is not a whole number`},
		{withChecks("file:\n          path: /a\n          owner:"), 6, "owner has no value"},
		{withChecks("file: {path: /a, owner: ''}"), 4, "owner is empty"},
		{withChecks("cert: {path: /a, names: []}"), 4, "names is an empty list"},
		{withChecks("dns: {name: a, addresses: [[]]}"), 4, "addresses is an empty list"},
		{withChecks("http: {url: 'http://a', status: []}"), 4, "status is an empty list"},
		{withChecks("file:\n          path: /a\n          sha256: abc"), 6, "sha256"},
		{withChecks("file:"), 4, "path"},
		{withChecks("file: {path: /a, id: \"a\\nb\"}"), 4, "id: want one line"},
		{withChecks("tcp: {address: ':1', free: true, start_only: false}"), 4, "start_only cannot be false"},
		{gateWith("holds: data.mount"), 5, "only a service can be held"},
		{gateWith("holds: readygate"), 5, "readygate's own unit"},
		// Gates.
		{"gates:\n  g:\n", 2, "nothing could close it: it has no check"},
		{"gates:\n  g: {checks: [], holds: etcd}\n", 2, "nothing could close it: it has no check"},
		{withChecks("file: {path: /a, advisory: true}"), 2, "no check that is not advisory"},
		{withChecks("file: {path: /a, start_only: true}") + "  top: {needs: g}", 5, `gate "top": nothing could close it`},
		{"gates:\n  a: {needs: b}\n  b: {needs: c}\n  c: {needs: b}\n", 4, "cycle, in which no gate could open: b -> c -> b"},
		{gateWith("needs: g"), 5, "g -> g"},
		{"gates:\n  adhoc: {checks: {file: /a}}", 2, `no gate may be called "adhoc"`},
		{"gates:\n  my gate: {checks: {file: /a}}", 2, "not a valid name"},
		{turn("true"), 5, "until is required, such as one_at_a_time: {until: GATE}"},
		{turn("{max_turn: 1m}"), 5, "until is required, such as one_at_a_time: {until: GATE}"},
		{turn("g"), 5, "is open before the turn begins"},
		{turn("api\n    needs: api"), 5, "is open before the turn begins"},
		{turn("{until: api, lock: a/b}"), 5, `lock: "a/b" is not a valid name`},
		{gateWith("one_at_a_time: api") + "  api: {checks: {file: /a}}", 5, "has 0 etcd checks, want exactly one"},
		// Twice.
		{gateWith("stable_for: 1\n    Stable-For: 2"), 6, `"Stable-For" is given twice; the first is at c.yaml:5`},
		{withChecks("file: /a") + "  g: {}", 5, `"g" is given twice; the first is at c.yaml:2`},
		{withChecks("file: {path: /a, id: x}", "file: {path: /b, id: x}"), 5, `two checks have the id "x"; the first is at c.yaml:4`},
		{withChecks("file: {path: /a, id: x}\n        id: y"), 4, "id is given twice"},
		// Right words in the wrong place.
		{"etcd:\n  checks: []", 1, `indent it once under "gates:"`},
		{"gates:\n  - name: g", 2, "want each gate's name as a key"},
		{gateWith("h:\n      checks: []"), 5, "if it is a gate"},
		{gateWith("file: /b"), 5, `list it under "checks:"`},
		{gateWith("advisory: true"), 5, "is a key of a check"},
		{gateWith("until: x"), 5, `belongs under "one_at_a_time:"`},
		{withChecks("file: /a") + "  holds: [etcd]", 5, "indent it under the gate's name"},
		{withChecks("file: /a\n        owner: etcd"), 5, `"owner" is an option of "file", so it goes inside it`},
		{withChecks("file: /a\n        holds: etcd"), 5, "is a key of a gate"},
		{withChecks("file: /a\n        cert: /b"), 5, `with "- " before it`},
		{withChecks("etcd: a\n        cert: /b"), 5, "indent it further, or put"},
		{withChecks("file: /a", "advisory: true"), 5, `remove the "-" before it`},
		{withChecks("kind: file\n        path: /a"), 4, "its kind is its key"},
		{withChecks("file: /a", ""), 5, "the check is empty"},
		// What YAML would misread.
		{withChecks("file:/a"), 4, `want "file: VALUE"`},
		{withChecks("file: {path:/a}"), 4, `want "path: VALUE"`},
		{withChecks("etcd: {endpoints: 10.0.0.1:2379,10.0.0.2:2379}"), 4, "a comma ends a value"},
		{withChecks("command: ! test -e /a"), 4, `leading "!"`},
		{withChecks("file: {path: /a, contains: !ready}"), 4, `leading "!"`},
		{withChecks("command: [ -e /a ]"), 4, "quote a shell test"},
		{withChecks("file:\n          path: /a\n          contains: #ready"), 6, `a leading "#"`},
		{withChecks("file: *.key"), 4, `quote a value that begins with "*"`},
		{withChecks("tcp: [::1]:80"), 4, `quote a value that begins with "["`},
		{withChecks("http: {url: http://a/?b=c}"), 4, "inside brackets quote"},
		{withChecks("file: {{ path }}"), 4, "template"},
		// Syntax and encoding.
		{withChecks("file: /a") + "\tholds: etcd\n", 5, "indented with a tab"},
		{"gates:\n\tg:\n\t\tchecks: []\n", 2, "indented with a tab"},
		{withChecks("file: /a", "file: /b") + "   holds: etcd\n  h: {}\n", 6, "not indented like the others"},
		{withChecks("command: echo a: b"), 4, `quote a value that contains ": "`},
		{withChecks("file: {path: /a", "file: /b"), 4, "close the bracket"},
		{withChecks(`file: "/a`, "file: /b"), 4, "a quote is not closed"},
		{withChecks(`hostname: "a\d"`), 4, "'single quotes'"},
		{gateWith("holds etcd") + "    timeout: 1\n", 5, `want "key: value"`},
		{gateWith("<<: *base"), 5, "no anchor above"},
		{gateWith("<<: 3"), 5, "merges mappings"},
		{"gates: &a\n  g: *a", 2, "inside the value that it names"},
		{withChecks("file:\u00a0/a"), 4, "non-breaking space"},
		{withChecks("file: /a") + "\u00a0\u00a0\u00a0\u00a0holds: etcd", 5, "non-breaking space"},
		{withChecks("file: /a\u200b"), 4, "invisible character (U+200B)"},
		{withChecks("file: /a\u2028"), 4, "invisible character (U+2028)"},
		{withChecks("file: {path: /a, contains: “ready”}"), 4, "curly quote"},
		{"gates:\n  g:\n    checks:\n      – file: /a", 4, "typographic dash"},
		{withChecks("file: '/cl\xe9'"), 4, "not UTF-8"},
		{withChecks("file: /a\x1b", "file: /b"), 4, "control characters"},
		{clean + "\x00\x00", 0, "NUL bytes"},
		{"hello", 1, `want a mapping that begins with "gates:"`},
		// Variables.
		{withChecks("file: /${HOSTNAM}"), 4, "${HOSTNAM} is not set; did you mean ${HOSTNAME}?"},
		{withChecks("file: /${PATH}"), 4, "never from the environment"},
		{withChecks("file: /$HOSTNAME"), 4, "write a variable with braces"},
		{withChecks("file: {path: /${A:-b}}"), 4, "want ${NAME}"},
	} {
		t.Run(c.want, func(t *testing.T) {
			errs := refusal(t, c.text)
			if len(errs.List) != 1 || errs.List[0].Position.Line != c.line || !strings.Contains(errs.Error(), c.want) {
				t.Errorf("got: %v\nwant one error at line %d with %q, for:\n%s", errs, c.line, c.want, c.text)
			}
		})
	}
}

func TestEveryErrorIsReportedInOrder(t *testing.T) {
	const text = `gates:
  a:
    needs: nope
    checks: [flie: /a]
  b: {timeout: 0, checks: {file: /a}}`
	const want = `c.yaml:3: gate "a": needs: unknown gate "nope"; want b
c.yaml:4: gate "a": unknown kind of check "flie"; did you mean "file"?
c.yaml:5: gate "b": timeout: 0 means "for ever" to some tools and "once" to others; write "never" or a duration such as 10m`
	if got := refusal(t, text).Error(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestErrorsAreBounded(t *testing.T) {
	errs := refusal(t, withChecks(strings.Split(strings.Repeat("flie: /a,", 99)+"flie: /a", ",")...))
	if len(errs.List) != maxErrors || !strings.HasSuffix(errs.Error(), "\nand 80 more errors") {
		t.Errorf("got %d errors:\n%v", len(errs.List), errs)
	}
}

func TestErrorsShowNoSecret(t *testing.T) {
	env := "env_files: " + write(t, t.TempDir(), "env", "API_TOKEN=hunter2\n") + "\n"
	for _, check := range []string{
		"http: {url: 'http://a', headers: 'Authorization: hunter2'}",
		"http: {url: 'http://a', headers: ['Authorization: hunter2']}",
		"http: {url: 'http://a', headers: {Authorization:hunter2}}",
		"http: {url: 'http://a', headers: {Authorization: a,hunter2}}",
		"http: {url: 'http://a', headers: {Authorization: a$hunter2}}",
		"http: {url: 'http://a', headers: {Authorization: *hunter2}}",
		"http: {url: 'http://a', headers: {Authorization: !hunter2 }}",
		"http: {url: 'http://a', headers: {Authorization: \"hunter2\\n\\n\\0\"}}",
		"http: {url: 'http://a', Authorization: hunter2}",
		"http: {url: 'http://a', Authorization:hunter2}",
		"http: 'ftp://me:hunter2@a'",
		"etcd: {endpoints: a, password: hunter2}",
		"file: {path: /a, timeout: '${API_TOKEN}'}",
	} {
		if message := refusal(t, env+withChecks(check)).Error(); strings.Contains(message, "hunter") {
			t.Errorf("%s gives: %s", check, message)
		}
	}
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	gates := "gates:\n"
	for i := range maxGates + 5 {
		gates += fmt.Sprintf("  g%d: {checks: {file: /a}}\n", i)
	}
	big := strings.Repeat("a", 500_000)
	env := "env_files: " + write(t, t.TempDir(), "env", "A="+big) + "\n"
	for _, c := range []struct{ text, want string }{
		{strings.Repeat("#", sys.MaxFileSize+1), "larger than the limit of 1 MiB"},
		{bomb, "aliases written out"},
		{"x-a: &a " + big + "\nx-b: [" + strings.Repeat("*a, ", 100) + "]", "aliases written out"},
		{strings.Repeat("[", 20_000), "exceeded max depth"},
		{gates, "limit of 2000 gates"},
		{string(manyChecks(maxChecks + 15)), "limit of 10000 checks"},
		{env + withChecks("file: /"+strings.Repeat("${A}", 100)), "variables add more than the limit"},
		{"env_files: [" + strings.Repeat("-/none, ", maxEnvFiles+1) + "]", "limit of 32 files"},
		{"x-a: &a " + strings.Repeat("a,", 200_000) + "\ngates: {g: {holds: [*a, *a, *a]}}", "lists are past the limit"},
	} {
		if errs := refusal(t, c.text); len(errs.List) != 1 || !strings.Contains(errs.Error(), c.want) {
			t.Errorf("got: %v\nwant one error with %q", errs, c.want)
		}
	}
}
