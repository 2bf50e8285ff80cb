package option

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"readygate/gate"
)

// table checks that each input gives the wanted text, or, where that begins with "!", an error that contains the rest.
func table[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for input, want := range cases {
		got, err := parse(input)
		if part, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%q gives %v, %v; want an error with %q", input, got, err, part)
			}
		} else if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, %v; want %s", input, got, err, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	table(t, ParseDuration, map[string]string{
		"60": "1m0s", "0": "0s", "0.5": "500ms", "90s": "1m30s", "5min": "5m0s", "1h 30m": "1h30m0s", "1h30m": "1h30m0s",
		"30d": "720h0m0s", " 10 Minutes ": "10m0s", "1.5h": "1h30m0s", "250ms": "250ms", "1w": "168h0m0s", "5\u00a0min": "5m0s", "010": "10s",
		"10 minuts": `!did you mean "minutes"?`, "3 secnds": `!did you mean "seconds"?`, "5 fortnights": "!want ms, s",
		"5M": "!months to systemd", "2 months": "!want ms, s", "1h 30": "!want a number", "1:30": "!want a number", "1,5s": "!want a number",
		"-5s": "!negative", "": "!want a number", "soon": "!want a number", "1e3": "!unknown unit", "999999999d": "!100 years", "60y 60y": "!100 years",
	})
}

func TestParseTimeout(t *testing.T) {
	table(t, ParseTimeout, map[string]string{
		"10m": "10m0s", "never": gate.Never.String(), "Never": gate.Never.String(),
		"0": `!write "never"`, "0s": `!write "never"`, "infinity": `!did you mean "never"?`, "nevr": `!did you mean "never"?`, "-1": `!did you mean "never"?`,
	})
}

func TestDurationString(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "0s", 1500 * time.Millisecond: "1.5s", 90 * time.Minute: "1h30m", 30 * day: "30d", gate.Never: "never"} {
		if got := Duration(d).String(); got != want {
			t.Errorf("%d prints as %s, want %s", d, got, want)
		}
	}
}

func parseMode(s string) (m Mode, err error) {
	err = m.UnmarshalText([]byte(s))
	return m, err
}

func parseSize(s string) (uint64, error) {
	var size Size
	err := size.UnmarshalText([]byte(s))
	return uint64(size), err
}

func TestMode(t *testing.T) {
	table(t, parseMode, map[string]string{
		"600": "0600", "0600": "0600", "0o600": "0600", "00600": "0600", "2750": "2750", "0": "0000",
		"384": "!octal", "60": "!octal", "17777": "!octal", "rw-------": "!octal", "u=rw": "!octal", "": "!octal", "0x180": "!octal",
	})
}

func TestSize(t *testing.T) {
	table(t, parseSize, map[string]string{
		"4096": "4096", "1K": "1024", "1kB": "1000", "500M": "524288000", "10GiB": "10737418240", "10 Gi": "10737418240", "1.5gb": "1500000000",
		"1.5": "!not a size", "-1G": "!not a size", "10 gigs": "!not a size", "G": "!not a size", "99999999P": "!too large",
	})
}

func TestParseBool(t *testing.T) {
	table(t, ParseBool, map[string]string{"yes": "true", "On": "true", "TRUE": "true", "off": "false", "0": "false", "ture": "!neither", "maybe": "!neither"})
}

func TestParseUnit(t *testing.T) {
	table(t, ParseUnit, map[string]string{
		"etcd": "etcd.service", "etcd.service": "etcd.service", "etcd@main": "etcd@main.service", "snap.etcd.etcd": "snap.etcd.etcd.service",
		`var-lib\x2detcd.mount`: `var-lib\x2detcd.mount`, "-.mount": "-.mount",
		"etcd.servce": `!did you mean "etcd.service"?`, "etcd.Service": `!did you mean "etcd.service"?`, "etcd@": "!template",
		"": "!not a unit", "../etcd": "!not a unit", "a b": "!not a unit", "a\nb": "!not a unit", "%i": "!not a unit", strings.Repeat("a", 250): "!longer than 255",
	})
}

func TestParseName(t *testing.T) {
	table(t, ParseName, map[string]string{
		"etcd-certs": "etcd-certs", "1.a_B": "1.a_B",
		"": "!empty", "-x": "!not a valid name", "..": "!not a valid name", "a/b": "!not a valid name", "a b": "!not a valid name",
		"a$b": "!not a valid name", "é": "!not a valid name", strings.Repeat("a", 64): "!longer than 63",
	})
}

func TestNearest(t *testing.T) {
	valid := []string{"owner", "group", "mode", "max_mode", "cert", "ca", "address"}
	for word, want := range map[string]string{"onwer": "owner", "OWNERS": "owner", "maxmod": "max_mode", "certificate": "cert", "addr": "address", "colour": "", "x": "", "": ""} {
		if got, ok := Nearest(word, valid); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}

func TestFieldsFlattensEmbeddedStructs(t *testing.T) {
	type credentials struct {
		CA Path `key:"ca" doc:"The CA."`
	}
	type options struct {
		Require string `key:"require" enum:"any,all"`
		credentials
		Untagged int
	}
	var o options
	got := Fields(&o)
	if len(got) != 2 || !reflect.DeepEqual(got[0].Enum, []string{"any", "all"}) || got[1].Value.Addr().Interface() != &o.CA {
		t.Errorf("got %+v, want require with its values, and then ca", got)
	}
}

// FuzzValues checks that what a parser accepts is in range, and means the same once printed.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1h 30m", "0o600", "1.5GiB", "etcd@a.service", "never", "10 minuts", "99y 364d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if d, err := ParseDuration(s); err == nil {
			if again, err := ParseDuration(Duration(d).String()); d < 0 || err != nil || again != d {
				t.Errorf("%q is %d, which reads back as %d, %v", s, d, again, err)
			}
		}
		if d, err := ParseTimeout(s); err == nil && d <= 0 {
			t.Errorf("%q is the timeout %d", s, d)
		}
		if m, err := parseMode(s); err == nil {
			if again, err := parseMode(m.String()); m > 0o7777 || err != nil || again != m {
				t.Errorf("%q is %v, which reads back as %v, %v", s, m, again, err)
			}
		}
		if size, err := parseSize(s); err == nil && size >= 1<<63 {
			t.Errorf("%q is the size %d", s, size)
		}
		if unit, err := ParseUnit(s); err == nil {
			if again, err := ParseUnit(string(unit)); err != nil || again != unit || strings.ContainsAny(string(unit), "/ \n%$") {
				t.Errorf("%q is %q, which reads back as %q, %v", s, unit, again, err)
			}
		}
		if name, err := ParseName(s); err == nil && (name[0] == '-' || strings.ContainsAny(string(name), "/ \n%$\\\"'")) {
			t.Errorf("%q is accepted as a name", s)
		}
	})
}
