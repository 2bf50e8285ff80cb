package cli

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/timeline"
	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/disk"
	"readygate/gate/history"
	"readygate/gate/option"
	"readygate/units"
)

const timeLayout = "2006-01-02 15:04:05.000"

func historyCommand() command {
	return command{
		name: "history", args: "[GATE...] [FLAGS]", takesGates: true,
		summary: "Show what opened, closed and timed out, boot by boot",
		details: `Shows this boot unless asked for another. Under each wait is what it spent its
time on. It reads the state directory, so it works with no daemon and no config.`,
		examples: `readygate history
readygate history --boot -1 etcd
readygate history --svg > boot.svg`,
		define: func(flags *pflag.FlagSet) action {
			which := flags.StringP("boot", "b", "0", "the `BOOT` to show: 0 for this one, -1 for the one before, the start of a boot id, or \"all\"")
			all := flags.Bool("all", false, "show every boot, as --boot all")
			asJSON := flags.Bool("json", false, "print JSON")
			asSVG := flags.Bool("svg", false, "draw one boot as an SVG picture")
			return func(a *app, args []string) error {
				names, err := cmdline.Gates(args)
				if *all {
					*which = "all"
				}
				switch {
				case err != nil:
					return err
				case *asSVG && (*asJSON || *which == "all"):
					return usagef("--svg draws one boot, and does not go with --json")
				}
				boots, err := a.selectBoots(*which, a.withHolders(names))
				switch {
				case err != nil:
					return err
				case *asSVG:
					return timeline.WriteSVG(a.stdout, boots[0].Events)
				case *asJSON:
					return printJSON(a.stdout, historyDocument{boots})
				}
				return a.printHistory(boots)
			}
		},
	}
}

type historyDocument struct {
	Boots []bootRecord `json:"boots"`
}

type bootRecord struct {
	ID     gate.BootID  `json:"id"`
	Offset int          `json:"offset"` // 0 is this boot, -1 the one before
	Events []gate.Event `json:"events"`
}

// readHistory returns the events of one boot or, with "", of all.
func (a *app) readHistory(only gate.BootID) (events []gate.Event, damaged int, err error) {
	reader := history.NewStore(a.paths.StateDir, a.paths.RuntimeDir).Reader()
	reader.Boot = only
	type reading struct {
		events  []gate.Event
		damaged int
	}
	read, err := disk.Within(5*disk.Timeout, a.paths.StateDir, func() (reading, error) {
		events, err := reader.Read()
		return reading{events, reader.Damaged}, err
	})
	return read.events, read.damaged, err
}

func (a *app) selectBoots(which string, names []gate.Name) ([]bootRecord, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = a.daemon().Unmet(ctx) // only to have a daemon, if there is one, store what it holds
	events, damaged, err := a.readHistory("")
	if err != nil && len(events) == 0 {
		return nil, fmt.Errorf("cannot read the history: %w", err)
	} else if err != nil {
		a.say("cannot read all of the history: %v", err)
	}
	if damaged > 0 {
		a.say("left out %d damaged line(s) of the history", damaged)
	}
	boots := groupBoots(events, names)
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
func groupBoots(events []gate.Event, names []gate.Name) []bootRecord {
	var boots []bootRecord
	this := bootRecord{ID: boot.ID(), Events: []gate.Event{}}
	for _, event := range events {
		b := &this
		if event.Boot != this.ID {
			if len(boots) == 0 || boots[len(boots)-1].ID != event.Boot {
				boots = append(boots, bootRecord{ID: event.Boot, Events: []gate.Event{}})
			}
			b = &boots[len(boots)-1]
		}
		if len(names) == 0 || concerns(event, names) {
			b.Events = append(b.Events, event)
		}
	}
	boots = append(boots, this)
	for i := range slices.Backward(boots) {
		boots[i].Offset = i + 1 - len(boots)
	}
	return boots
}

func (a *app) printHistory(boots []bootRecord) error {
	out := bufio.NewWriter(a.stdout)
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
	return out.Flush()
}

// withHolders adds to the names of units and pods their real names, and the gates that hold them.
func (a *app) withHolders(names []gate.Name) []gate.Name {
	all := slices.Clone(names)
	for _, name := range names {
		if unit, isUnit := name.AsUnit(); isUnit {
			all = append(all, gate.Name(units.RealName(unit)))
		}
	}
	if len(all) == len(names) {
		return names
	}
	if cfg, _ := a.paths.LoadOrLastGood(); cfg != nil { // without one, the record still names the units
		return append(units.Expand(cfg.Gates, names), all...)
	}
	return all
}

func concerns(event gate.Event, names []gate.Name) bool {
	return slices.Contains(names, gate.Name(event.Unit)) || slices.ContainsFunc(event.Gates, func(name gate.Name) bool { return slices.Contains(names, name) })
}
