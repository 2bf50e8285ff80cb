package main

import (
	"fmt"
	"strings"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

func inspectMaster(b *bench) {
	p := onNode(b, "inspect")
	<-p.Done()
	series := seriesOf(b, p)
	for _, command := range []string{"init", "validate"} {
		b.report(score.Row{
			Work: "A running kubeadm master: the whole of " + command, Unit: score.Milliseconds,
			Ours: score.Median("", series[command]), Targets: []score.Target{score.AtMost(500)},
		})
	}
	for _, way := range []struct {
		name  string
		limit float64
	}{{"through the daemon", 20}, {"with no daemon", 100}} {
		for _, units := range []string{"", ", with 1000 unrelated units"} {
			b.report(score.Row{
				Work: "A running kubeadm master: what deriving adds to a wait after an edit, " + way.name + units, Unit: score.Milliseconds,
				Ours: score.Median("", series[way.name+units]), Targets: []score.Target{score.AtMost(way.limit)},
			})
		}
	}
}

// scaleInspect reads images in which each unit is held for the next. In a ring
// the last is held for the first, and in a knot each for itself too.
func scaleInspect(b *bench) {
	for _, work := range []struct {
		command, shape string
		exit           int
	}{{"init", "chain", 0}, {"validate", "chain", 0}, {"validate", "ring", 2}, {"validate", "knot", 2}} {
		whole := newCurve(fmt.Sprintf("the whole of %s, on a %s of holds", work.command, work.shape), score.Milliseconds)
		for _, size := range sizes(b) {
			c := command{argv: []string{b.readygate, work.command, "--root", heldImage(b, work.shape, size)}, exit: work.exit}
			for range pick(b, 9, 1) {
				b.round(func() { whole.add(size, score.Millis(timeWhole(b, c))) })
			}
		}
		b.reportCurves("units and gates", whole)
	}
}

func heldImage(b *bench, shape string, size int) (root string) {
	root = fixture.Dir(b)
	unit := func(name, program string) {
		fixture.WriteFile(b, root+"/etc/systemd/system/"+name+".service", "[Service]\nExecStartPre=/bin/prepare\nExecStart="+program+"\n", 0o644)
	}
	unit("etcd", "/usr/bin/etcd --data-dir=/var/lib/etcd")
	var config strings.Builder
	for i := range size {
		checks := fmt.Sprintf("{unit: u%d}", (i+1)%size)
		if shape == "knot" {
			checks += fmt.Sprintf(", {unit: u%d, id: own}", i)
		} else if shape == "chain" && i == size-1 {
			checks = "{file: /ready}"
		}
		fmt.Fprintf(&config, "  g%d: {checks: [%s], holds: [u%[1]d]}\n", i, checks)
		unit(fmt.Sprint("u", i), "/bin/app")
	}
	fixture.WriteFile(b, root+"/etc/readygate/config.yaml", "gates:\n"+config.String(), 0o644)
	return root
}
