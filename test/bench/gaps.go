package main

import "readygate/test/bench/score"

func writeGaps(b *bench) {
	p := onNode(b, "gaps", "1") // a round takes minutes
	<-p.Done()
	series := seriesOf(b, p)
	report := func(name, work string, bound float64) {
		b.report(score.Row{
			Work: "Three kubeadm masters, a write every 100 ms: the longest gap through " + work, Unit: score.Milliseconds,
			Ours: score.Worst("", series["guarded "+name]), Peers: []score.Figure{score.Worst("no guard", series["unguarded "+name])},
			Targets: []score.Target{score.AtMost(bound)},
		})
	}
	report("etcd", "a restart of all etcd members", 500)
	report("reboot", "a reboot of all, whose units get 3 s to stop", 1000)
}
