package daemon

import (
	"fmt"
	"os"
	"strings"
)

// A process is known by its id and its start time, since ids are reused.
type process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"` // empty if it was already gone, or cannot be seen from here
}

func findProcess(pid int) process { return process{PID: pid, Started: startOf(pid)} }

func (p process) alive() bool { return p.Started != "" && startOf(p.PID) == p.Started }

// startOf returns a running process's start time, as proc_pid_stat(5) gives it.
func startOf(pid int) string {
	const state, startTime = 0, 19 // counted from the field after the command's name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if err != nil || len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fields[startTime]
}
