package main

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"readygate/test/bench/score"
)

func heldPods(b *bench) {
	p := onNode(b, "pods", strconv.Itoa(pick(b, 5, 1)))
	<-p.Done()
	series := seriesOf(b, p)
	report := func(work string, unit score.Unit, figure score.Figure, bound float64) {
		b.report(score.Row{Work: "A kubeadm master: " + work, Unit: unit, Ours: figure, Targets: []score.Target{score.AtMost(bound)}})
	}
	with, without := score.Quantile(series["sync"], 0.5), score.Quantile(series["remove"], 0.5)
	report("what the plugin adds to making another container", score.Milliseconds,
		score.Figure{Value: with - without, Remark: fmt.Sprintf("%.1f with it, %.1f without, n=%d", with, without, len(series["sync"]))}, 5)
	report("the gate opens → the container runs", score.Milliseconds, score.Worst("", series["open"]), 1000)
	report("the same between two attempts", score.Milliseconds, score.Worst("", series["between"]), 2000)
	report("the same with a volume replaced, which takes a new attempt", score.Milliseconds, score.Worst("", series["volume"]), 2000)
	report("highest RSS of the idle daemon and plugin together", score.MiB, score.Figure{Value: score.Quantile(series["rss"], 1)}, 40)
}

func latePods(b *bench) {
	const wrap = "a wrap that has just timed out once more"
	span := pick(b, 5*time.Minute, 5*time.Second)
	series := quietSeries(b, "late-pods", span)
	b.report(score.Row{
		Work: fmt.Sprintf("A gate opens after %v, long past its timeout → the held pod runs", span), Unit: score.Milliseconds,
		Ours: score.Median("", series["held"]), Peers: []score.Figure{score.Median(wrap, series["wrapped"])},
		Targets: []score.Target{score.AtMost(1000), score.Times(0.01, wrap)},
	})
}

func kubeadmStarts(b *bench) {
	const allowance = 4000 // init's stable_for of 3 s, and a second
	p := onNode(b, "kubeadm", strconv.Itoa(pick(b, 3, 1)))
	<-p.Done()
	series := seriesOf(b, p)
	for _, row := range []struct{ name, work string }{{"init", "kubeadm init"}, {"reboot", "power on → its apiserver is ready"}} {
		plain := score.Median("no readygate", series[row.name+"-plain"])
		b.report(score.Row{
			Work: "A kubeadm master with init's config: " + row.work, Unit: score.Milliseconds,
			Ours: score.Median("", series[row.name+"-held"]), Peers: []score.Figure{plain},
			Targets: []score.Target{score.AtMost(math.Round(plain.Value) + allowance)},
		})
	}
}
