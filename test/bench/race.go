package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"readygate/test/bench/score"
	"readygate/test/bench/usage"
	"readygate/test/fixture"
)

// pollPeriod is that of every poller among the peers, and a multiple of readygate's.
const pollPeriod = time.Second

// A lane is one contender with a condition of its own.
type lane struct {
	name string
	waiter
	condition condition
}

func newLanes(b *bench, copies int, newCondition func(fixture.TB) condition, contenders []contender) (lanes []lane) {
	for range copies {
		for _, c := range contenders {
			condition := newCondition(b)
			lanes = append(lanes, lane{c.name, c.prepare(b, condition), condition})
		}
	}
	return lanes
}

func shuffle(lanes []lane) {
	rand.Shuffle(len(lanes), func(i, j int) { lanes[i], lanes[j] = lanes[j], lanes[i] })
}

// samples holds milliseconds, by contender.
type samples map[string][]float64

func (s samples) add(name string, d time.Duration) { s[name] = append(s[name], score.Millis(d)) }

// reportWays gives a row to each way of running readygate.
func (b *bench) reportWays(work string, got samples, peers []contender, targets func(way string) []score.Target) {
	var figures []score.Figure
	for _, peer := range peers {
		sum := score.Median
		if peer.name == string(inotifywait) {
			sum = score.LowerQuartile // its exit is either quick or slow, so its median jumps
		}
		figures = append(figures, sum(peer.name, got[peer.name]))
	}
	for _, way := range readygateWays() {
		b.report(score.Row{
			Work: work + ", " + way, Unit: score.Milliseconds, Ours: score.Median(way, got[way]), Peers: figures, Targets: targets(way),
		})
	}
}

func always(targets ...score.Target) func(string) []score.Target {
	return func(string) []score.Target { return targets }
}

// A trial is one wait in one lane.
type trial struct {
	lane
	child     *child
	due       time.Time
	fulfilled time.Time
	daemonCPU time.Duration // at the start
}

// heat starts every lane, fulfils each one's condition when it has waited for
// delay, and returns once all have exited.
func heat(b *bench, lanes []lane, delay func(lane) time.Duration) []*trial {
	shuffle(lanes)
	var trials []*trial
	for _, l := range lanes {
		t := &trial{lane: l}
		if l.daemon != nil {
			t.daemonCPU = usage.CPU(b, l.daemon.cmd.Process.Pid)
		}
		t.child = start(b, l.command)
		t.child.awaitWaiting(b)
		t.due = t.child.began.Add(delay(l))
		trials = append(trials, t)
	}
	calm := time.Now().Add(100 * time.Millisecond)
	for _, t := range trials {
		for t.due.Before(calm) {
			t.due = t.due.Add(pollPeriod) // the same phase, clear of the others' starts
		}
	}
	slices.SortFunc(trials, func(a, b *trial) int { return a.due.Compare(b.due) })
	for _, t := range trials {
		time.Sleep(time.Until(t.due))
		t.fulfilled = time.Now()
		fixture.Must(b, t.condition.fulfil())
	}
	for _, t := range trials {
		t.child.awaitExit(b)
	}
	return trials
}

// latencies times each contender from its condition's turning true to its exit.
// A round's dozen triggers are spread over a second, so few of them meet.
func latencies(b *bench, newCondition func(fixture.TB) condition, peers []contender) samples {
	const settle = 400 * time.Millisecond
	rounds, copies := pick(b, 20, 2), pick(b, 2, 1)
	lanes := newLanes(b, copies, newCondition, against(peers...))
	phases := map[string][]time.Duration{}
	for _, l := range lanes {
		phases[l.name] = score.Phases(rounds*copies, pollPeriod)
	}
	nextDelay := func(l lane) time.Duration {
		phase := phases[l.name][0]
		phases[l.name] = phases[l.name][1:]
		return settle + phase
	}
	got := samples{}
	for range rounds {
		b.round(func() {
			for _, t := range heat(b, lanes, nextDelay) {
				got.add(t.name, t.child.finish(b, t.fulfilled))
				fixture.Must(b, t.condition.reset())
			}
		})
	}
	return got
}

// cpuTimes counts a whole wait: the command from start to exit, its children and its daemon.
func cpuTimes(b *bench, wait time.Duration, newCondition func(fixture.TB) condition, peers []contender) samples {
	const aftermath = 200 * time.Millisecond // in which a daemon records the wait
	lanes := newLanes(b, 1, newCondition, against(peers...))
	time.Sleep(aftermath) // and finishes starting
	got := samples{}
	for range pick(b, 3, 1) {
		b.round(func() {
			trials := heat(b, lanes, func(lane) time.Duration { return wait })
			time.Sleep(aftermath)
			for _, t := range trials {
				t.child.finish(b, t.fulfilled)
				used := t.child.cpu()
				if t.daemon != nil {
					used += usage.CPU(b, t.daemon.cmd.Process.Pid) - t.daemonCPU
				}
				got.add(t.name, used)
				fixture.Must(b, t.condition.reset())
			}
			time.Sleep(aftermath)
		})
	}
	return got
}
