package machine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// maxOutput is how many bytes from the end of a command's output go into its cause.
const maxOutput = 400

// Command passes when a command exits 0.
type Command struct {
	Run  option.Command `key:"run" doc:"The command, as a list of arguments or as a string for /bin/sh -c."`
	User string         `key:"user" doc:"The user, or user:group, to run it as."`

	oneOff bool
	kill   atomic.Pointer[func()] // ends the latest run, unless it has ended
}

// Validate implements option.Validator.
func (c *Command) Validate() error {
	if strings.TrimSpace(c.Run.Shell) == "" && (len(c.Run.Argv) == 0 || c.Run.Argv[0] == "") {
		return option.Errorf("run", "a command check needs something to run")
	}
	return files.ValidateUser("user", c.User)
}

func (c *Command) argv() []string {
	if len(c.Run.Argv) > 0 {
		return c.Run.Argv
	}
	return []string{"/bin/sh", "-c", c.Run.Shell}
}

// program names the command without its arguments, which may hold secrets.
func (c *Command) program() string {
	word := c.argv()[0]
	if words := strings.Fields(c.Run.Shell); len(words) > 0 {
		word = words[0]
	}
	if gate.ConsistsOf(word, "_-+./") {
		return filepath.Base(word)
	}
	if len(c.Run.Argv) == 0 {
		return "sh"
	}
	return "command"
}

// Describe implements gate.Describer. The digest tells apart two uses of one program.
func (c *Command) Describe() gate.Traits {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", c.argv(), c.User))
	pace := gate.Pace{Retry: 500 * time.Millisecond, Floor: 100 * time.Millisecond}
	return gate.Traits{Subject: fmt.Sprintf("%s-%x", c.program(), digest[:3]), Pace: pace}
}

// Close ends the run in flight, so that a process that exits leaves nothing behind.
func (c *Command) Close() error {
	if kill := c.kill.Load(); kill != nil {
		(*kill)()
	}
	return nil
}

// Check implements gate.Probe.
func (c *Command) Check(ctx context.Context) error {
	if socket := os.Getenv(serviceVariable); socket != "" && !c.oneOff {
		return c.checkInService(ctx, socket)
	}
	return c.checkHere(ctx)
}

func (c *Command) checkHere(ctx context.Context) error {
	var output tail
	cmd, err := c.prepare(ctx)
	if err == nil {
		gate.Doing(ctx, "running "+c.program())
		err = c.run(ctx, cmd, &output)
	}
	if err == nil {
		return nil
	}
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case !ran:
		return fmt.Errorf("cannot run %s: %w", c.program(), c.withoutText(err))
	case exit.Exited():
		return fmt.Errorf("%s exited %d%s", c.program(), exit.ExitCode(), &output)
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not finish in time and was killed%s", c.program(), &output)
	}
	return fmt.Errorf("%s was killed by %s%s", c.program(), unix.SignalName(exit.Sys().(syscall.WaitStatus).Signal()), &output)
}

// withoutText drops the program's name from a failure to start it, since a
// whole command line may have been written as the first argument.
func (c *Command) withoutText(err error) error {
	if e, ok := errors.AsType[*exec.Error](err); ok {
		err = e.Err
	} else if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	switch {
	case strings.Contains(c.argv()[0], " "):
		return fmt.Errorf("%w (in a list, each argument is an item of its own)", err)
	case errors.Is(err, unix.EPERM) && c.User != "":
		return fmt.Errorf("%w (changing to user %s needs root)", err, c.User)
	}
	return err
}

// run runs cmd until it exits or ctx ends, and then kills what is left of its process group.
func (c *Command) run(ctx context.Context, cmd *exec.Cmd, output io.Writer) error {
	// Pdeathsig fires when the starting thread ends, so that thread must stay ours.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = 100 * time.Millisecond // for a child that left the group and holds the pipe
	if err := cmd.Start(); err != nil {
		return err
	}
	// Only once, and before it is reaped: until then, its number cannot pass to another group.
	kill := sync.OnceFunc(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // it may have ended already
		_ = cmd.Process.Kill()                        // it may have left its group
	})
	c.kill.Store(&kill)
	defer context.AfterFunc(ctx, kill)()
	for errors.Is(unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	kill()
	if ctx.Err() != nil { // the engine will not wait long for the output to be told
		cmd.WaitDelay = gate.LateAnswerGrace / 10
	}
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// A tail keeps the end of what is written to it.
type tail struct {
	end []byte
	cut string // "..." once the start is gone
}

func (t *tail) Write(p []byte) (int, error) {
	if t.end = append(t.end, p...); len(t.end) > maxOutput {
		t.end, t.cut = slices.Delete(t.end, 0, len(t.end)-maxOutput), "..."
	}
	return len(p), nil
}

// String returns the output as the end of a one-line cause. The command may have had rights that the reader lacks.
func (t *tail) String() string {
	var lines []string
	for line := range strings.FieldsFuncSeq(string(t.end), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.Join(strings.Fields(line), " "); line != "" {
			lines = append(lines, gate.OneLine(line))
		}
	}
	if len(lines) == 0 {
		return " with no output"
	}
	return ": " + gate.Secret(t.cut+strings.Join(lines, " | "))
}
