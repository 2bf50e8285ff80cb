package main

import (
	"fmt"
	"math"
	"slices"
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
	report("the gate opens → the container runs", score.Milliseconds, score.Worst("", slices.Concat(series["early"], series["between"], series["open"])), 2000)
	report("the same after a crash, for which kubelet would back off", score.Milliseconds, score.Worst("", series["volume"]), 2000)
	report("`ListContainerStats` while four pods are held", score.Milliseconds, score.Worst("", series["stats"]), 5000)
	report("highest PSS of all of readygate's idle processes together", score.MiB, score.Figure{Value: score.Quantile(series["pss"], 1)}, 45)
}

func latePods(b *bench) {
	const wrap = "a wrap that has just timed out once more"
	span := pick(b, 5*time.Minute, 5*time.Second)
	series := quietSeries(b, "late-pods", span)
	b.report(score.Row{
		Work: fmt.Sprintf("A gate opens after %v, long past its timeout → the held pod runs", span), Unit: score.Milliseconds,
		Ours: score.Median("", series["held"]), Peers: []score.Figure{score.Median(wrap, series["wrapped"])},
		Targets: []score.Target{score.AtMost(2000), score.Times(0.01, wrap)},
	})
}

func kubeadmStarts(b *bench) {
	const allowance = 1000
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

func lateDisk(b *bench) {
	longest := pick(b, 3*time.Minute, 18*time.Second)
	p := onNode(b, "late-disk", longest.String())
	<-p.Done()
	series := seriesOf(b, p)
	for _, delay := range []time.Duration{longest / 9, longest / 3, longest} {
		held, plain := series[fmt.Sprint("held ", delay, " ours")], series[fmt.Sprint("plain ", delay, " ours")]
		if held == nil {
			b.Fatalf("with a disk %v late, the apiserver serves an empty cluster", delay)
		}
		row := score.Row{Work: fmt.Sprintf("etcd's disk comes %v late → the apiserver is ready", delay), Unit: score.Milliseconds, Ours: score.Median("", held)}
		if plain == nil {
			row.Ours.Remark = "with no readygate, it serves an empty cluster"
		} else {
			row.Peers = []score.Figure{score.Median("no readygate", plain)}
		}
		b.report(row)
	}
}
