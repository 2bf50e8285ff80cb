//go:build node

// Command onnode is the part of the benchmark that boots nodes. It prints named
// series of samples as JSON.
//
//	onnode idle|late-pods|late-disk DURATION
//	onnode inspect
//	onnode start|guard|gaps|pods|kubeadm ROUNDS
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
)

type series map[string][]float64

var (
	timed    = map[string]func(testing.TB, time.Duration) series{"idle": idle, "late-pods": latePods, "late-disk": lateDisk}
	repeated = map[string]func(testing.TB, int) series{"start": startMasters, "guard": restartMembers, "gaps": writeGaps, "pods": pods, "kubeadm": kubeadmStarts}
)

func main() {
	flag.Parse()
	err := fixture.Within(func(scope *fixture.Scope) {
		t := harness{scope: scope}
		name, arg := flag.Arg(0), flag.Arg(1)
		var got series
		switch {
		case timed[name] != nil:
			span, err := time.ParseDuration(arg)
			fixture.Must(t, err)
			got = timed[name](t, span)
		case repeated[name] != nil:
			rounds, err := strconv.Atoi(arg)
			fixture.Must(t, err)
			got = repeated[name](t, rounds)
		case name == "inspect":
			got = inspectMaster(t)
		default:
			t.Fatalf("there is no benchmark %q", name)
		}
		fixture.Must(t, json.NewEncoder(os.Stdout).Encode(got))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A harness is as much of a testing.TB as package node uses.
type harness struct {
	testing.TB
	scope *fixture.Scope
}

func (harness) Helper()                             {}
func (harness) Failed() bool                        { return false }
func (h harness) Cleanup(f func())                  { h.scope.Cleanup(f) }
func (h harness) Fatal(args ...any)                 { h.scope.Fatalf("%s", fmt.Sprint(args...)) }
func (h harness) Fatalf(format string, args ...any) { h.scope.Fatalf(format, args...) }
func (h harness) Errorf(format string, args ...any) { h.Logf(format, args...) }
func (harness) Logf(format string, args ...any)     { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// hold installs readygate on a node that is powered off.
func hold(n *node.Node, config string) {
	n.WriteFile("/etc/readygate/config.yaml", config, 0o644)
	n.InstallReadygate()
	n.Chroot("readygate", "units", "sync")
}

func number(t testing.TB, n *node.Node, unit, property string) int64 {
	value, err := strconv.ParseInt(n.Property(unit, property), 10, 64)
	if err != nil {
		t.Fatalf("%s of %s: %v", property, unit, err)
	}
	return value
}
