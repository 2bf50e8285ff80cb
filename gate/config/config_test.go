package config

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes"
	"readygate/probes/files"
	"readygate/probes/machine"
)

var loader = Loader{Kinds: probes.Kinds()}

func parse(t *testing.T, text string) *Config {
	t.Helper()
	config, err := loader.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return config
}

// withChecks returns a config whose first check is on line 4.
func withChecks(checks ...string) string {
	return "gates:\n  g:\n    checks:\n      - " + strings.Join(checks, "\n      - ") + "\n"
}

func parseCheck(t *testing.T, check string) gate.Check {
	t.Helper()
	return parse(t, withChecks(check)).Gates[0].Checks[0]
}

// meaning is all that the engine would see of a config, but for line numbers.
func meaning(config *Config) string {
	var b strings.Builder
	for _, g := range config.Gates {
		fmt.Fprintln(&b, g.Name, g.Needs, g.Holds, g.Timeout, g.StableFor)
		if g.Turn != nil {
			fmt.Fprintln(&b, " turn", g.Turn.Lock, g.Turn.Until, g.Turn.MaxTurn)
		}
		for _, c := range g.Checks {
			fmt.Fprintln(&b, " ", c.ID, c.Fingerprint, c.Advisory, c.StartOnly)
		}
	}
	return b.String()
}

const clean = `gates:
  etcd-certs:
    timeout: 10m
    checks:
      - file: {path: /pki/etcd*.key, at_least: 2, owner: etcd, mode: "0600", repair: true}
    holds: [etcd.service]
  etcd:
    stable_for: 3s # without a break
    checks:
      - etcd:
          endpoints: ["https://master-0:2379", "https://master-1:2379"]
          ca: /pki/ca.crt
    holds: [kube-apiserver.service]
    one_at_a_time: {until: apiserver, max_turn: 2m}
  apiserver:
    needs: [etcd]
    checks:
      - file: /run/done
      - cert: {path: /pki/apiserver.crt, min_validity: 30d}
        id: expiry
        advisory: true
        interval: 1h
`

func TestValues(t *testing.T) {
	gates := parse(t, clean).Gates
	file, expiry := gates[0].Checks[0].Probe.(*files.File), gates[2].Checks[1]
	for _, c := range []struct{ got, want any }{
		{gates[0].Timeout, 10 * time.Minute},
		{gates[0].Holds, []gate.Unit{"etcd.service"}},
		{gates[0].Checks[0].ID, gate.CheckID("file:/pki/etcd*.key")},
		{[]any{file.Path, file.AtLeast, *file.Mode, file.Repair}, []any{option.Path("/pki/etcd*.key"), 2, option.Mode(0o600), true}},
		{gates[1].Source, gate.Position{File: "c.yaml", Line: 7}},
		{gates[1].StableFor, 3 * time.Second},
		{*gates[1].Turn, gate.Turn{Lock: "etcd", Until: "apiserver", MaxTurn: 2 * time.Minute, Source: gate.Position{File: "c.yaml", Line: 14}}},
		{gates[2].Needs, []gate.Name{"etcd"}},
		{[]any{expiry.ID, expiry.Advisory, expiry.Interval, expiry.Source.Line}, []any{gate.CheckID("expiry"), true, time.Hour, 19}},
		{parse(t, withChecks("file: /a")+"    timeout: never").Gates[0].Timeout, gate.Never},
		{parseCheck(t, "tcp: {address: ':2379', free: yes}").StartOnly, true},
		{parseCheck(t, "file: {path: /a, contains: no}").Probe.(*files.File).Contains, "no"},
		{parseCheck(t, "file: {path: /a, contains: 1.10}").Probe.(*files.File).Contains, "1.10"},
		{parseCheck(t, "file: {path: /a, contains: '“é”\u00a0'}").Probe.(*files.File).Contains, "“é”\u00a0"},
		{parseCheck(t, "command: true").Probe.(*machine.Command).Run, option.Command{Shell: "true"}},
		{parseCheck(t, "command: test ! -e /a").Probe.(*machine.Command).Run, option.Command{Shell: "test ! -e /a"}},
		{parseCheck(t, "command: [test, -n, '', 007]").Probe.(*machine.Command).Run, option.Command{Argv: []string{"test", "-n", "", "007"}}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("got %#v, want %#v", c.got, c.want)
		}
	}
}

func toUTF16(text string, order binary.AppendByteOrder) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

func TestConfigAsPeopleWriteIt(t *testing.T) {
	edit := func(pairs ...string) string {
		for i := 0; i < len(pairs); i += 2 {
			if !strings.Contains(clean, pairs[i]) {
				t.Fatalf("the config lacks %q", pairs[i])
			}
		}
		return strings.NewReplacer(pairs...).Replace(clean)
	}
	want := meaning(parse(t, clean))
	for name, text := range map[string]string{
		"CRLF":                edit("\n", "\r\n"),
		"CR":                  edit("\n", "\r"),
		"CRLF twice":          edit("\n", "\r\r\n"),
		"BOM":                 "\ufeff" + clean,
		"joined with BOMs":    "\ufeff# head\n\ufeff" + clean,
		"UTF-16LE":            toUTF16("\ufeff"+edit("\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":            toUTF16("\ufeff"+clean, binary.BigEndian),
		"Latin-1 comment":     "# cl\xe9s\n" + clean,
		"pasted comment":      "# “keys”\u00a0– here\n" + clean,
		"no last newline":     strings.TrimSpace(clean),
		"trailing blanks":     edit("\n", " \t\n"),
		"tabs on idle lines":  edit("  etcd:\n", "\t\n\t# next\n  etcd:\n"),
		"markers":             "%YAML 1.2\n---\n" + clean + "...\n---\n",
		"several documents":   edit("  apiserver:\n", "---\ngates:\n  apiserver:\n"),
		"key case":            edit("gates:", "Gates:", "checks:", "CHECKS:", "stable_for", "StableFor", "file:", "File:", "at_least", "atLeast"),
		"dashes":              edit("stable_for", "stable-for", "one_at_a_time", "one-at-a-time", "max_turn", "max-turn"),
		"one for a list":      edit("[etcd.service]", "etcd", "[etcd]", "etcd", "      - file: {", "      file: {"),
		"repeats":             edit("[etcd.service]", "[etcd, etcd.service]", "[etcd]", "etcd, etcd"),
		"commas":              edit(`["https://master-0:2379", "https://master-1:2379"]`, "https://master-0:2379, https://master-1:2379"),
		"yes and on":          edit("repair: true", "repair: yes", "advisory: true", "advisory: On"),
		"600":                 edit(`"0600"`, "600"),
		"0600":                edit(`"0600"`, "0600"),
		"0o600":               edit(`"0600"`, "0o600"),
		"durations":           edit("10m", "600", "3s", "3 sec", "2m", "1m 60s", "30d", "720h"),
		"main option by name": edit("file: /run/done", "file: {path: //run/done, at_least: 1}"),
		"id under the kind":   edit("30d}\n        id: expiry", "30d, id: expiry}"),
		"empty lists":         edit("    timeout: 10m\n", "    timeout: 10m\n    needs: []\n    one_at_a_time: no\n"),
		"empty merge":         "x-none: &none\n" + edit("    timeout: 10m\n", "    <<: *none\n    timeout: 10m\n"),
		"anchors": "x-base: &base {owner: nobody, mode: 600}\nx-more: &more {<<: *base, Owner: etcd}\nx-list: &list [file: /run/done]\n" +
			edit(`owner: etcd, mode: "0600"`, "<<: [*more, *base]", "- file: /run/done", "- *list"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := meaning(parse(t, text)); got != want {
				t.Errorf("got:\n%swant:\n%s", got, want)
			}
		})
	}
}

func TestNoGatesIsValid(t *testing.T) {
	for _, text := range []string{"", "\n", "# none yet\n", "---\n", "gates:\n", "gates: {}\n", "\ufeff"} {
		if gates := parse(t, text).Gates; len(gates) != 0 {
			t.Errorf("%q has the gates %v", text, gates)
		}
	}
}

func TestGatesThatSomethingCouldClose(t *testing.T) {
	const text = `gates:
  port: {checks: {file: /a, start_only: true}}
  own: {needs: port, checks: {file: /b}}
  middle: {needs: own}
  top: {needs: [port, middle], checks: {file: /c, advisory: true}}`
	if got := len(parse(t, text).Gates); got != 4 {
		t.Errorf("got %d gates, want 4", got)
	}
}

func TestIDs(t *testing.T) {
	long := "/" + strings.Repeat("a", 300)
	var got []gate.CheckID
	for _, c := range parse(t, withChecks("file: /a", "file: {path: /a, owner: x}", "file: /a", "file: {path: /b, id: 'file:/a#2'}", "unit: etcd", "file: "+long)).Gates[0].Checks {
		got = append(got, c.ID)
	}
	want := []gate.CheckID{"file:/a", "file:/a#3", "file:/a#4", "file:/a#2", "unit:etcd.service", gate.CheckID("file:" + long[:195] + "...")}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFingerprints(t *testing.T) {
	seen := map[string]string{}
	for _, alike := range [][]string{
		{"file: /a", "file: {path: /a, id: x, start_only: true}", "file: {path: /a, timeout: 5s, absent: no}"},
		{"file: /b"}, {"cert: /a"}, {"file: {path: /a, interval: 1s}"}, {"file: {path: /a, timeout: 1s}"},
		{"file: {path: /a, mode: 0}"}, {"file: {path: /a, mode: 600}"}, {"file: {path: /a, max_mode: 600}"},
		{"command: a b"}, {"command: [a, b]"}, {"command: ['a b']"},
		{"clock: {after: 2026-01-01}"}, {"clock: {after: 2026-01-02}"},
		{"clock: {after: '2026-01-01 12:00+01:00'}"}, {"clock: {after: '2026-01-01 12:00+02:00'}"},
		{"mount: {path: /a, min_free: 1000001}"}, {"mount: {path: /a, min_free: 1000002}"},
		{"http: {url: 'http://a', headers: {A: 1, B: 2}}", "http: {headers: {B: 2, A: 1}, url: 'http://a'}"},
		{"http: {url: 'http://a', headers: {A: 1, B: 3}}"}, {"http: {url: 'http://a', status: 200}"}, {"http: {url: 'http://a', status: 204}"},
		{"etcd: 'http://a:1'"}, {"etcd: {endpoints: 'http://a:1', write: false}"},
	} {
		want := parseCheck(t, alike[0]).Fingerprint
		if other, ok := seen[want]; ok {
			t.Errorf("%q and %q have one fingerprint", other, alike[0])
		}
		seen[want] = alike[0]
		for _, check := range alike {
			if parseCheck(t, check).Fingerprint != want {
				t.Errorf("%q and %q have different fingerprints", alike[0], check)
			}
		}
	}
}

// With work that grows as the square of a list, each of these takes tens of seconds.
func TestLongListsLoad(t *testing.T) {
	var names strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&names, "u%d,", i)
	}
	for _, holds := range []string{names.String(), strings.Repeat("[", 9000) + names.String() + strings.Repeat("]", 9000)} {
		if got := len(parse(t, withChecks("file: /a")+"    holds: "+holds).Gates[0].Holds); got != 100_000 {
			t.Errorf("the gate holds %d units, want 100000", got)
		}
	}
}

// manyChecks returns a chain of gates with ten checks each.
func manyChecks(checks int) []byte {
	text := []byte("gates:\n  g0: {checks: {file: /a}}\n")
	for i := range checks - 1 {
		if i%10 == 0 {
			text = fmt.Appendf(text, "  g%d:\n    needs: g%d\n    checks:\n", i/10+1, i/10)
		}
		text = fmt.Appendf(text, "      - file: {path: /pki/%d.key, owner: etcd, mode: 600}\n", i)
	}
	return text
}

func TestTheMostChecksLoad(t *testing.T) {
	checks := 0
	for _, g := range parse(t, string(manyChecks(maxChecks))).Gates {
		checks += len(g.Checks)
	}
	if checks != maxChecks {
		t.Errorf("got %d checks, want %d", checks, maxChecks)
	}
}

func BenchmarkParse(b *testing.B) {
	for _, checks := range []int{10, 100, 1000, 10_000} {
		text := manyChecks(checks)
		b.Run(fmt.Sprint(checks), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := loader.Parse("c.yaml", text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
