// Package usage reads what a running process has used.
package usage

import (
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
)

// Resident returns the present RSS in MiB. dir is the process's under /proc.
func Resident(t fixture.TB, dir string) float64 { return memory(t, dir+"/status", "VmRSS") }

// Proportional returns the present PSS in MiB, in which a page that several processes share counts once in all.
func Proportional(t fixture.TB, dir string) float64 { return memory(t, dir+"/smaps_rollup", "Pss") }

// Peak returns the highest RSS so far in MiB. That of wait4 would not do: it
// starts from the parent's.
func Peak(t fixture.TB, dir string) float64 { return memory(t, dir+"/status", "VmHWM") }

func memory(t fixture.TB, path, field string) float64 {
	status, err := os.ReadFile(path)
	fixture.Must(t, err)
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		t.Fatalf("%s has no %s", path, field)
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	fixture.Must(t, err)
	return kib / 1024
}

// CPU returns the time of all of a process's threads. It reads the clock that
// clock_getcpuclockid(3) names, because /proc counts in steps of 10 ms.
func CPU(t fixture.TB, pid int) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	fixture.Must(t, unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}
