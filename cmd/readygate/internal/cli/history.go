package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/timeline"
	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/record"
	"readygate/gate/sys"
	"readygate/units"
)

const timeLayout = "2006-01-02 15:04:05.000"

func historyCommand(a *app, flags *pflag.FlagSet) command {
	which := flags.StringP("boot", "b", "0", "the `BOOT` to show: 0 for this one, -1 for the one before, the start of a boot id, or \"all\"")
	all := flags.Bool("all", false, "show every boot, as --boot all")
	flags.BoolVar(&a.asJSON, "json", false, "print JSON")
	asSVG := flags.Bool("svg", false, "draw one boot as an SVG picture")
	return command{
		args: "[GATE...] [FLAGS]", takesGates: true,
		summary: "Show what opened, closed and timed out, boot by boot",
		details: `Shows this boot unless asked for another. Under each wait is what it spent its
time on. It reads the state directory, so it works with no daemon and no config.`,
		examples: `readygate history
readygate history --boot -1 etcd
readygate history --svg > boot.svg`,
		run: func([]string) error {
			if *all {
				*which = "all"
			}
			if *asSVG && (a.asJSON || *which == "all") {
				return usagef("--svg draws one boot, and does not go with --json")
			}
			boots, err := a.selectBoots(*which)
			if err != nil {
				return err
			} else if *asSVG {
				return timeline.WriteSVG(a.stdout, boots[0].Events)
			}
			return a.print(map[string][]bootRecord{"boots": boots}, renderHistory(boots))
		},
	}
}

type bootRecord struct {
	ID     gate.BootID  `json:"id"`
	Offset int          `json:"offset"` // 0 is this boot, -1 the one before
	Events []gate.Event `json:"events"`
}

// readHistory returns the events of one boot or, with "", of all. The reader is done unless there is only an error.
func (a *app) readHistory(only gate.BootID) ([]gate.Event, *record.Reader, error) {
	reader := record.NewStore(a.paths.StateDir, a.paths.RuntimeDir).Reader()
	reader.Boot = only
	events, err := sys.Within(5*sys.DiskTimeout, a.paths.StateDir, reader.Read)
	return events, reader, err
}

func (a *app) selectBoots(which string) ([]bootRecord, error) {
	_, _ = a.daemon().Unmet(a.within(time.Second)) // only to have a daemon, if there is one, store what it holds
	events, reader, err := a.readHistory("")
	if err != nil && len(events) == 0 {
		return nil, fmt.Errorf("cannot read the history: %w", err)
	} else if err != nil {
		a.say("cannot read all of the history: %v", err)
	}
	if reader.Damaged > 0 {
		a.say("left out %d damaged line(s) of the history", reader.Damaged)
	}
	boots := groupBoots(events, a.concernsGates())
	if which == "all" {
		return boots, nil
	}
	for _, b := range boots {
		if which == strconv.Itoa(b.Offset) || len(which) >= 4 && strings.HasPrefix(string(b.ID), strings.ReplaceAll(which, "-", "")) && which[0] != '-' {
			return []bootRecord{b}, nil
		}
	}
	return nil, usagef("--boot %s: the history has boots %d to 0; see: readygate history --all", option.Quote(which), boots[0].Offset)
}

// groupBoots splits events by boot. This boot is always there, and last whatever the wall clock says.
func groupBoots(events []gate.Event, keep func(gate.Event) bool) []bootRecord {
	var boots []bootRecord
	this := bootRecord{ID: sys.BootID(), Events: []gate.Event{}}
	for _, event := range events {
		b := &this
		if event.Boot != this.ID {
			if len(boots) == 0 || boots[len(boots)-1].ID != event.Boot {
				boots = append(boots, bootRecord{ID: event.Boot, Events: []gate.Event{}})
			}
			b = &boots[len(boots)-1]
		}
		if keep(event) {
			b.Events = append(b.Events, event)
		}
	}
	boots = append(boots, this)
	for i := range slices.Backward(boots) {
		boots[i].Offset = i + 1 - len(boots)
	}
	return boots
}

func renderHistory(boots []bootRecord) string {
	out := new(strings.Builder)
	for _, b := range boots {
		fmt.Fprintf(out, "boot %d (%s)\n", b.Offset, b.ID)
		if len(b.Events) == 0 {
			fmt.Fprintln(out, "nothing is recorded")
		}
		for _, event := range b.Events {
			by := ""
			if event.UID != 0 && event.Type.EndsWait() {
				by = fmt.Sprintf("(uid %d) ", event.UID)
			}
			fmt.Fprintf(out, "%s  %s%s\n", event.Time.Local().Format(timeLayout), by, event)
			if event.Wait == nil {
				continue
			}
			for _, span := range event.Wait.Spent {
				fmt.Fprintf(out, "%*s  %s: %s\n", len(timeLayout)+8, gate.FormatDuration(span.Took), span.Gate, span.Cause)
			}
		}
	}
	return out.String()
}

// concernsGates returns a test for the events of a.gates, or of all if none is named.
// A unit or pod also stands for its real name, and for the gates that hold it.
func (a *app) concernsGates() func(gate.Event) bool {
	names := slices.Clone(a.gates)
	for _, name := range a.gates {
		if unit, isUnit := name.AsUnit(); isUnit {
			names = append(names, gate.Name(units.RealName(unit)))
			if cfg, _ := a.paths.LoadOrLastGood(); cfg != nil { // without one, the record still names the units
				names = append(names, units.Expand(cfg.Gates, []gate.Name{name})...)
			}
		}
	}
	isNamed := func(name gate.Name) bool { return slices.Contains(names, name) }
	return func(event gate.Event) bool {
		return len(names) == 0 || isNamed(gate.Name(event.Unit)) || slices.ContainsFunc(event.Gates, isNamed)
	}
}
