//go:build node

// Command onnode is the part of the benchmark that boots nodes. It prints named
// series of samples as JSON.
//
//	onnode idle DURATION
//	onnode inspect
//	onnode start ROUNDS
//	onnode guard ROUNDS
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"readygate/test/fixture"
	"readygate/test/node"
)

type series map[string][]float64

func main() {
	err := fixture.Within(func(scope *fixture.Scope) {
		t := harness{scope: scope}
		switch {
		case len(os.Args) == 3 && os.Args[1] == "idle":
			span, err := time.ParseDuration(os.Args[2])
			fixture.Must(t, err)
			fixture.Must(t, json.NewEncoder(os.Stdout).Encode(idle(t, span)))
		case len(os.Args) == 3 && os.Args[1] == "start":
			rounds, err := strconv.Atoi(os.Args[2])
			fixture.Must(t, err)
			fixture.Must(t, json.NewEncoder(os.Stdout).Encode(startMasters(t, rounds)))
		case len(os.Args) == 2 && os.Args[1] == "inspect":
			fixture.Must(t, json.NewEncoder(os.Stdout).Encode(inspectMaster(t)))
		case len(os.Args) == 3 && os.Args[1] == "guard":
			rounds, err := strconv.Atoi(os.Args[2])
			fixture.Must(t, err)
			fixture.Must(t, json.NewEncoder(os.Stdout).Encode(restartMembers(t, rounds)))
		default:
			t.Fatalf("want: idle DURATION, inspect, guard ROUNDS, or start ROUNDS")
		}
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
