package daemon

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// A process is known by its id and its start time, since ids are reused.
type process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"` // empty if it was already gone, or cannot be seen from here
}

func findProcess(pid int) process {
	started, _, _ := readStat(pid)
	return process{PID: pid, Started: started}
}

func (p process) alive() bool {
	if p.Started == "" {
		return false
	}
	started, ended, ok := readStat(p.PID)
	if !ok { // which can also happen in the middle of an exec
		return !errors.Is(syscall.Kill(p.PID, 0), syscall.ESRCH)
	}
	return started == p.Started && !ended
}

// readStat returns a process's start time, as proc_pid_stat(5) gives it.
func readStat(pid int) (started string, ended, ok bool) {
	const state, threads, startTime = 0, 17, 19 // counted from the field after the command's name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if err != nil || len(fields) <= startTime {
		return "", false, false
	}
	// The main thread alone is a zombie while another thread calls exec, as readygate's does.
	return fields[startTime], fields[state] == "Z" && fields[threads] == "1", true
}
