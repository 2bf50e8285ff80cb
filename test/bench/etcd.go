package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

// turnPasses has two daemons share a three-member etcd. The second master's
// command is true(1), whose run is part of the figure.
func turnPasses(b *bench) {
	etcd := fixture.StartEtcd(b, fixture.EtcdOptions{Members: 3, TLS: true})
	newMaster := func() (site, condition) {
		up := missingFile(b)
		s := newSite(b, gateOf(etcdCheck(etcd))+fmt.Sprintf("    one_at_a_time: {until: up}\n  up:\n    checks: [%s]\n", up.check))
		s.serve(b)
		return s, up
	}
	first, firstUp := newMaster()
	second, secondUp := newMaster()
	fixture.Must(b, secondUp.fulfil()) // so its turns end at once
	hold := first.client("exec", "ready", "--turn", "--", "sh", "-c", "echo holding; exec sleep 600")
	hold.waiting = "holding"
	follow := second.client("exec", "ready", "--turn", "--", "true")
	follow.waiting, follow.never = "has had the turn", "without a turn"

	var got []float64
	for _, phase := range score.Phases(pick(b, 15, 3), pollPeriod) {
		b.round(func() {
			start(b, hold).awaitWaiting(b)
			next := start(b, follow)
			next.awaitWaiting(b)
			time.Sleep(pollPeriod/2 + phase)
			opened := time.Now()
			fixture.Must(b, firstUp.fulfil())
			got = append(got, score.Millis(next.finish(b, opened)))
			fixture.Must(b, firstUp.reset())
		})
	}
	b.report(score.Row{
		Work: "`until` opens → the next master's command has run", Unit: score.Milliseconds,
		Ours: score.Median("", got), Targets: []score.Target{score.AtMost(100)},
	})
}

// etcdWrites counts what etcd commits while waits need its samples close together.
func etcdWrites(b *bench) {
	etcd := fixture.StartEtcd(b, fixture.EtcdOptions{})
	window := pick(b, 15*time.Second, 3*time.Second)
	measure := func(work string, meanwhile func()) {
		began, before := time.Now(), commits(b, etcd)
		for time.Since(began) < window {
			meanwhile()
		}
		writes := commits(b, etcd) - before
		if writes == 0 {
			b.Fatalf("etcd has counted no write")
		}
		b.report(score.Row{
			Work: "etcd's commits " + work, Unit: score.PerSecond,
			Ours: score.Figure{Value: writes / time.Since(began).Seconds()}, Targets: []score.Target{score.AtMost(5)},
		})
	}
	settle := []string{"wait", "ready", "--stable-for=9m"}

	b.round(func() {
		s, standing := newSite(b, gateOf(etcdCheck(etcd))), pick(b, 100, 10)
		s.serve(b)
		waits := startMany(b, standing, s.client(settle...))
		measure(fmt.Sprintf("with the daemon, while %d wait for `stable_for` and a new wait comes every 50 ms", standing), func() {
			waits = append(waits, start(b, s.client("wait", "ready")))
			time.Sleep(50 * time.Millisecond)
		})
		for _, wait := range waits[standing:] {
			wait.finish(b, wait.began)
		}
	})
	b.round(func() {
		startMany(b, 1, newSite(b, gateOf(etcdCheck(etcd))).command(settle...))
		measure("with no daemon, for each process that waits for `stable_for`", func() { time.Sleep(window) })
	})
}

func commits(b *bench, etcd *fixture.Etcd) float64 {
	const counter = "etcd_server_proposals_committed_total"
	client := &http.Client{Timeout: fixture.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	metrics, err := get(context.Background(), client, etcd.Members[0].URL+"/metrics")
	fixture.Must(b, err)
	match := regexp.MustCompile(`(?m)^` + counter + ` (\S+)`).FindSubmatch(metrics)
	if match == nil {
		b.Fatalf("etcd does not export %s", counter)
	}
	count, err := strconv.ParseFloat(string(match[1]), 64)
	fixture.Must(b, err)
	return count
}
