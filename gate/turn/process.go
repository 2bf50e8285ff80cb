package turn

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/prometheus/procfs"
)

// A Process is known by its id and its start time, since ids are reused.
type Process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"` // empty if it was already gone, or cannot be seen from here
}

// FindProcess returns the process that has this id now.
func FindProcess(pid int) Process {
	started, _, _ := readStat(pid)
	return Process{PID: pid, Started: started}
}

// Alive reports whether that very process still runs.
func (p Process) Alive() bool {
	if p.Started == "" {
		return false
	}
	started, ended, err := readStat(p.PID)
	if err != nil { // which can also happen in the middle of an exec
		return !errors.Is(syscall.Kill(p.PID, 0), syscall.ESRCH)
	}
	return started == p.Started && !ended
}

func readStat(pid int) (started string, ended bool, err error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "", false, err
	}
	stat, err := process.Stat()
	if err != nil {
		return "", false, err
	}
	// The main thread alone is a zombie while another thread calls exec, as readygate's does.
	return strconv.FormatUint(stat.Starttime, 10), stat.State == "Z" && stat.NumThreads == 1, nil
}
