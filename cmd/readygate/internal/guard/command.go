package guard

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

// WithinVariable names the reservation in a command's environment, for Request.Within.
const WithinVariable = "READYGATE_GUARD"

// Run runs a command under a claim, and then waits up to limit for every
// process that it has left behind. An error means that it did not start.
func Run(cmd *exec.Cmd, claim Claim, limit time.Duration, say func(string)) (exit Exit, _ error) {
	cmd.ExtraFiles, cmd.Env = []*os.File{claim.File}, append(cmd.Environ(), WithinVariable+"="+string(claim.ID))
	// Orphans become this process's children, also those that have closed the claim.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return exit, err
	}
	defer unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) //nolint:errcheck // it has just worked
	if err := cmd.Run(); cmd.ProcessState == nil {
		return exit, err
	}
	exit.Code = cmd.ProcessState.ExitCode()
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		exit = Exit{Code: 128 + int(status.Signal()), Killed: true}
	}
	for began, said := time.Now(), false; hasChildren(); gate.Sleep(context.Background(), pauseAfter(began)) {
		if exit.Lingers = time.Since(began) >= limit; exit.Lingers {
			break
		}
		if !said && time.Since(began) >= lookEvery {
			said = true
			say("the command has ended, but the turn lasts while a process that it started still runs")
		}
	}
	return exit, nil
}

// hasChildren reaps those that have ended.
func hasChildren() bool {
	for {
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}
