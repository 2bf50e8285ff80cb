package main

import (
	"fmt"
	"time"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

func fileAppears(b *bench) { fileChanges(b, "File appears", missingFile, "create") }
func fileChowned(b *bench) { fileChanges(b, "File is chowned", foreignFile, "attrib") }

func fileChanges(b *bench, change string, newCondition func(fixture.TB) condition, event string) {
	peers := []contender{inotifyPeer(event), wait4xPeer(wait4xName), loopPeer()}
	b.reportWays(change+" → exited", latencies(b, newCondition, peers), peers, func(way string) []score.Target {
		ofLoop := score.Times(1.0/50, shellLoop)
		if way == withDaemon {
			return []score.Target{score.Times(1.0/200, wait4xName, shellLoop), score.Times(2, string(inotifywait)), ofLoop}
		}
		return []score.Target{ofLoop}
	})
}

func portOpens(b *bench) {
	peers := []contender{wait4xPeer(wait4xName), waitForItPeer(), loopPeer()}
	b.reportWays("Local port opens → exited", latencies(b, closedPort, peers), peers,
		always(score.Times(1.0/15, wait4xName, string(waitForIt), shellLoop)))
}

func httpTurns200(b *bench) {
	peers := []contender{wait4xPeer(wait4xName), loopPeer()}
	b.reportWays("HTTP turns 200 → exited", latencies(b, unavailablePage, peers), peers,
		always(score.Times(1.0/15, wait4xName, shellLoop)))
}

func cpuForFile(b *bench) {
	cpuWhileWaiting(b, "a file", missingFile, always(score.Times(1.0/3, wait4xName)), wait4xPeer(wait4xName), loopPeer())
}

func cpuForPort(b *bench) {
	cpuWhileWaiting(b, "a port", closedPort, always(score.Times(1.0/5, wait4xFast), score.Times(2, shellLoop)),
		wait4xPeer(wait4xName), wait4xPeer(wait4xFast, "--interval=10ms"), waitForItPeer(), loopPeer())
}

func cpuWhileWaiting(b *bench, what string, newCondition func(fixture.TB) condition, targets func(string) []score.Target, peers ...contender) {
	wait := pick(b, 20*time.Second, 3*time.Second)
	b.reportWays(fmt.Sprintf("CPU of all processes while waiting %v for %s", wait, what),
		cpuTimes(b, wait, newCondition, peers), peers, targets)
}

func fileOpen(b *bench) {
	const warmUps = 3
	peers := []contender{wait4xPeer(wait4xName)}
	lanes := newLanes(b, 1, missingFile, against(peers...))
	for _, l := range lanes {
		fixture.Must(b, l.condition.fulfil())
	}
	got := samples{}
	for i := range warmUps + pick(b, 100, 10) {
		b.round(func() {
			shuffle(lanes)
			for _, l := range lanes {
				time.Sleep(10 * time.Millisecond) // for a daemon to record the wait before
				if took := timeWhole(b, l.command); i >= warmUps {
					got.add(l.name, took)
				}
			}
		})
	}
	b.reportWays("File gate already open: the whole command", got, peers, always(score.Times(0.65, wait4xName), score.AtMost(15)))
}
