package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

// onNode starts ./onnode, which is a program of its own because it needs the tag "node".
func onNode(b *bench, args ...string) *fixture.Process {
	cmd := exec.Command(b.programs[nodes], args...)
	cmd.Env = append(os.Environ(), "READYGATE_TEST_BINARY="+b.readygate, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	return fixture.Start(b, cmd)
}

func seriesOf(b *bench, p *fixture.Process) (series map[string][]float64) {
	result := p.Wait(b)
	if result.Code != 0 {
		b.Fatalf("%s\n%s", result.LastLine(), result.Stderr)
	}
	fixture.Must(b, json.Unmarshal([]byte(result.Stdout), &series))
	return series
}

// quietSeries lets other benchmarks run once the node has booted.
func quietSeries(b *bench, name string, span time.Duration) map[string][]float64 {
	p := onNode(b, name, span.String())
	for !p.Exited() && p.Stderr() == "" { // it says when it has booted
		time.Sleep(100 * time.Millisecond)
	}
	b.aside(func() { <-p.Done() })
	return seriesOf(b, p)
}

func idle(b *bench) {
	span := pick(b, 10*time.Minute, 15*time.Second)
	series := quietSeries(b, "idle", span)
	report := func(what string, unit score.Unit, value float64, targets ...score.Target) {
		work := fmt.Sprintf("Idle daemon under systemd, the example config, %v: %s", span, what)
		b.report(score.Row{Work: work, Unit: unit, Ours: score.Figure{Value: value}, Targets: targets})
	}
	report("highest RSS", score.MiB, score.Quantile(series["rss"], 1), score.AtMost(28), score.AtMost(30))
	report("CPU", score.OfACore, score.Quantile(series["cpu"], 1), score.AtMost(0.2))
	report("growth of RSS from the middle third to the last", score.MiB, score.Growth(series["rss"]), score.AtMost(0.5))
}

func wholeNode(b *bench) {
	p := onNode(b, "start", strconv.Itoa(pick(b, 7, 2)))
	<-p.Done()
	series := seriesOf(b, p)
	b.report(score.Row{
		Work: "A master on systemd: the last key arrives → the scheduler starts", Unit: score.Milliseconds,
		Ours: score.Median("", series["gates"]), Peers: []score.Figure{score.Median(shellLoop, series["loops"])},
		Targets: []score.Target{score.Times(1, shellLoop)},
	})
}

func guardedRestarts(b *bench) {
	const byHand = "by hand in turn"
	p := onNode(b, "guard", strconv.Itoa(pick(b, 15, 2)))
	<-p.Done()
	series := seriesOf(b, p)
	for _, row := range [][2]string{{"0s", "Three guarded restarts of etcd"}, {"3s", "The same with `stable_for: 3s`, and 3 s more of health by hand"}} {
		b.report(score.Row{
			Work: row[1], Unit: score.Milliseconds,
			Ours: score.Median("", series["guard "+row[0]]), Peers: []score.Figure{score.Median(byHand, series["hand "+row[0]])},
			Targets: []score.Target{score.Times(1.2, byHand)},
		})
	}
}
