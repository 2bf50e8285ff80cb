// Command bench measures readygate, with its default settings, beside the tools
// that people wait with today, and prints a Markdown table of the targets:
//
//	go run ./test/bench [-only REGEXP] [-quick] [-binary PATH]
//
// It exits 1 if a target is missed or a benchmark fails.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

// benchmarks lists them in the order in which they start: the long ones first,
// then those that their polling cannot disturb, and the noisy ones last.
func benchmarks() []benchmark {
	return []benchmark{
		{"idle", []need{root, nodes, apiserver}, idle},
		{"pods-late", []need{root, nodes, apiserver}, latePods},
		{"apiserver-hanging", []need{apiserver}, apiserverRecovery(hanging)},
		{"apiserver-refused", []need{apiserver}, apiserverRecovery(refused)},
		{"etcd-hanging", nil, etcdRecovery(hanging)},
		{"etcd-refused", nil, etcdRecovery(refused)},
		{"port-opens", []need{wait4x, waitForIt}, portOpens},
		{"http-200", []need{wait4x, curl}, httpTurns200},
		{"cpu-file", []need{wait4x}, cpuForFile},
		{"cpu-port", []need{wait4x, waitForIt}, cpuForPort},
		{"etcd-writes", nil, etcdWrites},
		{"turn", []need{root}, turnPasses},
		{"file-appears", []need{wait4x, inotifywait}, fileAppears},
		{"file-chowned", []need{root, wait4x, inotifywait}, fileChowned},
		{"file-open", []need{wait4x}, fileOpen},
		{"size", nil, binarySize},
		{"scale-checks", nil, scaleChecks},
		{"scale-chain", nil, scaleChain},
		{"scale-inspect", nil, scaleInspect},
		{"inspect-master", []need{root, nodes, apiserver}, inspectMaster},
		{"scale-waiters", []need{root}, scaleWaiters},
		{"guard", []need{root, nodes}, guardedRestarts},
		{"guard-gaps", []need{root, nodes, apiserver}, writeGaps},
		{"whole-node", []need{root, nodes, apiserver}, wholeNode},
		{"pods", []need{root, nodes, apiserver}, heldPods},
		{"pods-kubeadm", []need{root, nodes, apiserver}, kubeadmStarts},
		{"late-disk", []need{root, nodes, apiserver}, lateDisk},
	}
}

func main() {
	log.SetFlags(log.Ltime)
	all := benchmarks()
	var names []string
	for _, b := range all {
		names = append(names, b.name)
	}
	only := regexp.MustCompile("")
	flag.Func("only", "run the benchmarks whose names match `REGEXP`: "+strings.Join(names, ", "), func(text string) (err error) {
		only, err = regexp.Compile(text)
		return err
	})
	quick := flag.Bool("quick", false, "shorten everything, to see that it runs")
	binary := flag.String("binary", "", "measure the readygate at `PATH`, and build none")
	flag.Parse()
	chosen := slices.DeleteFunc(all, func(b benchmark) bool { return !only.MatchString(b.name) })
	if flag.NArg() > 0 || len(chosen) == 0 {
		fmt.Fprintln(os.Stderr, "bench: takes only flags, and -only must match a name")
		flag.Usage()
		os.Exit(2)
	}

	var tally score.Tally
	err := fixture.Within(func(scope *fixture.Scope) {
		go closeOnSignal(scope)
		s := newSession(scope, *binary, *quick)
		machine, began := describeMachine(s), time.Now()
		var table string
		table, tally = score.Table(s.run(chosen))
		fmt.Printf("%s\n\n", machine)
		if *quick {
			fmt.Print("**A quick run: too short for its figures and verdicts to count.**\n\n")
		}
		if len(chosen) < len(names) {
			fmt.Printf("Only the benchmarks that match `%s`.\n\n", only)
		}
		fmt.Printf("%s\nA figure with n= is a median. %v The run took %v.\n", table, tally, time.Since(began).Round(time.Second))
	})
	if err != nil {
		log.Fatal(err)
	}
	if tally.Missed+tally.Failed > 0 {
		os.Exit(1)
	}
}

func closeOnSignal(scope *fixture.Scope) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	received := <-signals
	scope.Close()
	os.Exit(128 + int(received.(syscall.Signal)))
}
