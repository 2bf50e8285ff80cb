package timeline

import (
	"bytes"
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"readygate/gate"
)

var keep = flag.String("keep", "", "a directory to write the pictures to")

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func event(at float64, what gate.EventType, name gate.Name, message string) gate.Event {
	booted := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	return gate.Event{Type: what, Uptime: seconds(at), Time: booted.Add(seconds(at)), Gates: []gate.Name{name}, Message: message}
}

func of(unit gate.Unit, e gate.Event) gate.Event {
	e.Unit = unit
	return e
}

func waited(unit gate.Unit, e gate.Event, spans ...gate.Span) gate.Event {
	e.Unit, e.Wait = unit, &gate.WaitRecord{Spent: spans}
	for _, s := range spans {
		e.Wait.Took += s.Took
	}
	return e
}

func spent(phase gate.Phase, name gate.Name, took float64, cause string) gate.Span {
	checks := map[gate.Name]gate.CheckID{"etcd-certs": "cert:/pki/etcd.crt"}
	return gate.Span{Phase: phase, Gate: name, Check: checks[name], Took: seconds(took), Cause: cause}
}

const (
	noKey    = "/pki/etcd.key does not exist"
	wrongKey = "/pki/etcd.key is owned by root:root, want etcd:etcd"
	noEtcd   = "nothing listens on 10.0.0.1:2379"
)

// controlPlane is a boot whose keys are right from the given second on.
func controlPlane(keys float64) []gate.Event {
	return []gate.Event{
		event(4, gate.GateClosed, "etcd-certs", noKey),
		event(4, gate.GateClosed, "etcd", noEtcd),
		event(4, gate.GateClosed, "apiserver", noEtcd),
		event(4, gate.GateOpened, "disk", ""),
		waited("containerd.service", event(5, gate.WaitPassed, "disk", "")),
		event(keys, gate.GateOpened, "etcd-certs", ""),
		event(keys+7, gate.GateOpened, "etcd", ""),
		of("kube-apiserver.service", event(keys+15, gate.TurnTaken, "etcd", "")),
		waited("kube-apiserver.service", event(keys+15, gate.WaitPassed, "etcd", ""),
			spent(gate.PhaseCheck, "etcd", keys-1, noEtcd), spent(gate.PhaseSettle, "etcd", 3, "settling"), spent(gate.PhaseTurn, "etcd", 8, "master-2 has the turn")),
		event(keys+24, gate.GateOpened, "apiserver", ""),
		of("kube-apiserver.service", event(keys+24, gate.TurnEnded, "etcd", "")),
		waited("kube-scheduler.service", event(keys+24.01, gate.WaitPassed, "apiserver", ""),
			spent(gate.PhaseCheck, "etcd", keys+2, noEtcd), spent(gate.PhaseCheck, "apiserver", 17, "/readyz answers 500: poststarthook/rbac/bootstrap-roles")),
	}
}

func cleanBoot() []gate.Event {
	return append(controlPlane(20), waited("etcd.service", event(20.01, gate.WaitPassed, "etcd-certs", ""), spent(gate.PhaseCheck, "etcd-certs", 15, noKey)))
}

func lateBoot(keys float64) []gate.Event {
	return append(controlPlane(keys),
		waited("etcd.service", event(25, gate.WaitTimedOut, "etcd-certs", wrongKey), spent(gate.PhaseCheck, "etcd-certs", 20, wrongKey)),
		of("etcd.service", event(keys+0.01, gate.UnitReleased, "etcd-certs", "")),
		waited("etcd.service", event(keys+0.05, gate.WaitPassed, "etcd-certs", "")))
}

// render returns the lines of text that the picture shows, having checked that it is well-formed XML.
func render(t interface{ Fatalf(string, ...any) }, events []gate.Event) (svg []byte, texts []string) {
	var out bytes.Buffer
	if err := WriteSVG(&out, events); err != nil {
		t.Fatalf("WriteSVG: %v", err)
	}
	parser, inText := xml.NewDecoder(bytes.NewReader(out.Bytes())), false
	for {
		token, err := parser.Token()
		if errors.Is(err, io.EOF) {
			return out.Bytes(), texts
		} else if err != nil {
			t.Fatalf("not XML: %v", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			inText = token.Name.Local == "text"
			if !slices.Contains([]string{"svg", "title", "style", "rect", "path", "polyline", "text"}, token.Name.Local) {
				t.Fatalf("unexpected element %s", token.Name.Local)
			}
			for _, a := range token.Attr {
				if strings.Contains(a.Value, "NaN") || strings.Contains(a.Value, "Inf") || strings.HasPrefix(a.Value, "-") {
					t.Fatalf("%s has %s=%q", token.Name.Local, a.Name.Local, a.Value)
				}
			}
		case xml.EndElement:
			inText = false
		case xml.CharData:
			if inText {
				texts = append(texts, string(token))
			}
		}
	}
}

func TestPictures(t *testing.T) {
	const wholeChain = "etcd-certs etcd.service etcd kube-apiserver.service apiserver kube-scheduler.service"
	hoursLater := append(cleanBoot(),
		event(9000, gate.GateClosed, "etcd", "no leader"), event(9020, gate.GateOpened, "etcd", ""),
		event(14000, gate.BypassSet, "apiserver", "upgrade"), event(19000, gate.BypassEnded, "apiserver", ""),
		event(15000, gate.ConfigRefused, "", "config.yaml:3: unknown key"),
		waited("kube-scheduler.service", event(20000, gate.WaitPassed, "apiserver", "")),
		waited("backup.service", event(21000, gate.WaitPassed, "disk", "")))
	noDaemon := slices.DeleteFunc(cleanBoot(), func(e gate.Event) bool { return e.Wait == nil })
	container := cleanBoot()
	for i := range container {
		container[i].Uptime += 72 * time.Hour
	}
	for _, c := range []struct {
		name   string
		events []gate.Event
		chain  string
		shows  []string
	}{
		{"clean", cleanBoot(), wholeChain, []string{"The last unit, kube-scheduler.service, was released at 44s", "gate etcd-certs (16s) → etcd.service → gate etcd (7s) → kube-apiserver.service (8s)", "queued for a turn"}},
		{"late", lateBoot(40), wholeChain, []string{"etcd.service timed out at 25s, after 20s", wrongKey, "released late"}},
		{"very-late", lateBoot(7200), wholeChain, []string{"was released at 2h24s", "not to scale", "master-2"}},
		{"hours-later", hoursLater, wholeChain, []string{"was released at 44s", "not to scale", "bypassed", "master-2"}},
		{"no-daemon", noDaemon, "etcd.service kube-apiserver.service kube-scheduler.service", []string{"was released at 44s"}},
		{"container", container, wholeChain, []string{"was released at 40s", "the first event"}},
		{"unfinished", slices.DeleteFunc(lateBoot(40), func(e gate.Event) bool { return e.Uptime > seconds(30) }), "etcd-certs etcd.service", []string{"The boot did not finish: etcd.service gave up at 25s"}},
		{"one-off", []gate.Event{waited("", event(9, gate.WaitPassed, "adhoc", ""), spent(gate.PhaseCheck, "adhoc", 3, noKey))}, "adhoc", []string{"The last wait, for adhoc, passed at 9s"}},
		{"empty", nil, "", []string{"No gate or wait is on record"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var names []string
			for _, l := range newBoot(c.events).findChain() {
				names = append(names, l.row.name)
			}
			if got := strings.Join(names, " "); got != c.chain {
				t.Errorf("chain = %s\nwant    %s", got, c.chain)
			}
			svg, texts := render(t, c.events)
			for _, want := range c.shows {
				if all := strings.Join(texts, " "); !strings.Contains(all, want) {
					t.Errorf("the picture lacks %q; it has: %s", want, all)
				}
			}
			if *keep != "" {
				if err := os.WriteFile(filepath.Join(*keep, c.name+".svg"), svg, 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const markup = `</text><script>"&'`
	long := markup + "\x00\x1b\xff\uffff" + strings.Repeat("W", 1<<20)
	svg, texts := render(t, []gate.Event{
		event(1, gate.GateClosed, gate.Name(long), long),
		waited(gate.Unit(long), event(9, gate.WaitTimedOut, gate.Name(long), long), spent(gate.PhaseCheck, gate.Name(long), 8, long)),
	})
	if !slices.ContainsFunc(texts, func(s string) bool { return strings.HasPrefix(s, markup) }) {
		t.Errorf("the text is not shown as it was written: %q", texts)
	}
	if len(svg) > 20<<10 {
		t.Errorf("the picture has %d bytes: the text was not clipped", len(svg))
	}
}

func TestManyEventsMakeABoundedPicture(t *testing.T) {
	events := cleanBoot()
	for i := range 10_000 {
		at, unit := float64(1000+60*i), gate.Unit(fmt.Sprintf("job-%d.service", i%500))
		events = append(events, event(at, gate.GateClosed, "etcd", "no leader"), event(at+9, gate.GateOpened, "etcd", ""),
			waited(unit, event(at+5, gate.WaitTimedOut, "etcd", "no leader"), spent(gate.PhaseCheck, "etcd", 5, "no leader")))
	}
	svg, texts := render(t, events)
	for _, want := range []string{"448 more rows are left out", "and 9992 more timeouts: see readygate history", "kube-scheduler.service"} {
		if !slices.Contains(texts, want) {
			t.Errorf("the picture lacks %q", want)
		}
	}
	if len(svg) > 1<<20 {
		t.Errorf("the picture has %d bytes", len(svg))
	}
}

func TestAnyEventsCanBeDrawn(t *testing.T) {
	types := []gate.EventType{gate.GateOpened, gate.GateClosed, gate.WaitPassed, gate.WaitTimedOut, gate.WaitInterrupted, gate.TurnTaken, gate.TurnEnded,
		gate.TurnExpired, gate.UnitReleased, gate.UnitWithdrawn, gate.FileRepaired, gate.BypassSet, gate.BypassEnded, gate.FallbackTaken, gate.DaemonStarted}
	times := rapid.Map(rapid.OneOf(rapid.Int64(), rapid.Int64Range(0, int64(time.Minute)), rapid.Int64Range(0, int64(time.Hour))), func(n int64) time.Duration { return time.Duration(n) })
	names := rapid.SampledFrom([]gate.Name{"a", "b"})
	anyEvent := rapid.Custom(func(t *rapid.T) gate.Event {
		e := gate.Event{Type: rapid.SampledFrom(types).Draw(t, "type"), Uptime: times.Draw(t, "at"), Gates: rapid.SliceOfN(names, 0, 2).Draw(t, "gates"),
			Unit: rapid.SampledFrom([]gate.Unit{"", "a.service", "b.service"}).Draw(t, "unit")}
		if rapid.Bool().Draw(t, "recorded") {
			e.Wait = &gate.WaitRecord{Took: times.Draw(t, "took"), Spent: []gate.Span{{Phase: gate.PhaseCheck, Gate: names.Draw(t, "gate"), Took: times.Draw(t, "spent")}}}
		}
		return e
	})
	rapid.Check(t, func(t *rapid.T) { render(t, rapid.SliceOfN(anyEvent, 0, 12).Draw(t, "events")) })
}
