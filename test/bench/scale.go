package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"readygate/test/bench/score"
	"readygate/test/bench/usage"
	"readygate/test/fixture"
)

// A curve is one quantity at several sizes.
type curve struct {
	what    string
	unit    score.Unit
	samples map[int][]float64
}

func newCurve(what string, unit score.Unit) curve { return curve{what, unit, map[int][]float64{}} }

func (c curve) add(size int, sample float64) { c.samples[size] = append(c.samples[size], sample) }

// sizes starts with 1, which shows how much of the others is a fixed cost.
func sizes(b *bench) [3]int { return pick(b, [3]int{1, 100, 1000}, [3]int{1, 10, 100}) }

func (b *bench) reportCurves(things string, curves ...curve) {
	n := sizes(b)
	for _, c := range curves {
		at := func(size int) score.Figure { return score.Median(fmt.Sprintf("itself at %d", size), c.samples[size]) }
		b.report(score.Row{
			Work: fmt.Sprintf("%d %s: %s", n[2], things, c.what), Unit: c.unit,
			Ours: at(n[2]), Peers: []score.Figure{at(n[1]), at(n[0])},
			Targets: []score.Target{score.Times(float64(n[2]/n[1]), at(n[1]).Name)},
		})
	}
}

func scaleChecks(b *bench) {
	for _, way := range []string{withDaemon, noDaemon} {
		arrive := newCurve("first of the files is made → exited, "+way, score.Milliseconds)
		open := newCurve("the whole command on an open gate, "+way, score.Milliseconds)
		memory := newCurve("peak RSS of the process that checks, "+way, score.MiB)
		for range pick(b, 5, 1) {
			for _, size := range sizes(b) {
				b.round(func() {
					dir, checks := fixture.Dir(b), make([]check, size)
					for i := range checks {
						checks[i] = check{"file", filepath.Join(dir, fmt.Sprint(i))}
					}
					w := readygateWaiter(b, way, checks...)
					wait := startMany(b, 1, w.command)[0]
					time.Sleep(pollPeriod / 4) // for every check to have run
					checker := wait
					if w.daemon != nil {
						checker = w.daemon
					}
					memory.add(size, usage.Peak(b, checker.procDir()))
					began := time.Now()
					for _, c := range checks {
						fixture.Must(b, create(c.value))
					}
					arrive.add(size, score.Millis(wait.finish(b, began)))
					time.Sleep(pollPeriod / 10)
					open.add(size, score.Millis(timeWhole(b, w.command)))
				})
			}
		}
		b.reportCurves("checks", arrive, open, memory)
	}
}

// scaleChain waits for the last of a chain of gates, each of which has a stable_for.
func scaleChain(b *bench) {
	for _, way := range []string{withDaemon, noDaemon} {
		whole := newCurve("the whole command, with stable_for: 1s, "+way, score.Milliseconds)
		memory := newCurve("peak RSS of the process that checks, "+way, score.MiB)
		for range pick(b, 3, 1) {
			for _, size := range sizes(b) {
				b.round(func() {
					dir, config := fixture.Dir(b), "gates:\n"
					for i := range size {
						path, needs := filepath.Join(dir, fmt.Sprint(i)), ""
						fixture.Must(b, create(path))
						if i > 0 {
							needs = fmt.Sprint("g", i-1)
						}
						config += fmt.Sprintf("  g%d: {stable_for: 1s, checks: [file: %s], needs: [%s]}\n", i, path, needs)
					}
					s := newSite(b, config+fmt.Sprintf("  closed: {checks: [file: %s/none], needs: g%d}\n", dir, size-1))
					run := s.command
					var checker *child
					if way == withDaemon {
						run, checker = s.client, s.serve(b)
					}
					whole.add(size, score.Millis(timeWhole(b, run("wait", fmt.Sprint("g", size-1)))))
					wait := startMany(b, 1, run("wait", "closed"))[0]
					time.Sleep(2 * time.Second) // for every window to have passed
					memory.add(size, usage.Peak(b, cmp.Or(checker, wait).procDir()))
				})
			}
		}
		b.reportCurves("chained gates", whole, memory)
	}
}

func scaleWaiters(b *bench) {
	release := newCurve("file appears → the last has exited", score.Milliseconds)
	memory := newCurve("the daemon's peak RSS", score.MiB)
	for range pick(b, 3, 1) {
		for _, size := range sizes(b) {
			b.round(func() {
				file := missingFile(b)
				w := readygateWaiter(b, withDaemon, file.check)
				waits := startMany(b, size, w.command)
				time.Sleep(pollPeriod / 4)
				began := time.Now()
				fixture.Must(b, file.fulfil())
				for _, wait := range waits {
					wait.awaitExit(b)
				}
				var last time.Duration
				for _, wait := range waits {
					last = max(last, wait.finish(b, began))
				}
				release.add(size, score.Millis(last))
				memory.add(size, usage.Peak(b, w.daemon.procDir()))
			})
		}
	}
	b.reportCurves("waiters", release, memory)
}

// startMany returns once all wait. It starts a few at a time, so as not to starve their daemon.
func startMany(b *bench, count int, c command) []*child {
	waits := make([]*child, count)
	for batch := range slices.Chunk(waits, 20) {
		for i := range batch {
			batch[i] = start(b, c)
		}
		for _, wait := range batch {
			wait.awaitWaiting(b)
		}
		waits[0].mustStayOnTask(b) // more waiters would only bury a daemon that has fallen behind
	}
	return waits
}
