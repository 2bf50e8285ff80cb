//go:build node

package node

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A Result is how a command ended.
type Result struct {
	Command        string
	Code           int // 128+N after signal N
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("%s: exit %d\n%s%s", r.Command, r.Code, r.Stdout, r.Stderr)
}

// A Job is a command that runs in the background. It ends with its cluster at
// the latest.
type Job struct {
	t              testing.TB
	name           string
	cmd            *exec.Cmd
	inNode         bool // cmd is nsenter, and the command is its child
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// Start begins a command on the node: as root, in no unit, with a bare
// environment, as from a login. Nothing in argv is expanded.
func (n *Node) Start(argv ...string) *Job {
	n.t.Helper()
	if !n.Running() {
		n.t.Fatalf("cannot run %q: %s is powered off", argv, n.Name)
	}
	enter := []string{
		"env", "-i", "HOME=/root", "LANG=C.UTF-8", searchPath,
		// The clock and the kernel are the host's.
		"setpriv", "--bounding-set=-sys_time,-sys_module,-sys_rawio",
		"nsenter", "--target=" + strconv.Itoa(n.pid1),
		"--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--",
	}
	job := start(n.t, n.Name+": "+strings.Join(argv, " "), n.commands().wrap(append(enter, argv...)...))
	job.inNode = true
	go job.keepAwake()
	return job
}

// keepAwake continues nsenter, which stops itself when its child is stopped. systemd
// stops and continues every process at a shutdown, but cannot see nsenter.
func (j *Job) keepAwake() {
	for {
		select {
		case <-j.done:
			return
		case <-time.After(time.Second):
			_ = j.cmd.Process.Signal(syscall.SIGCONT) // it may have just ended
		}
	}
}

// Run runs a command on the node to its end.
func (n *Node) Run(argv ...string) Result {
	n.t.Helper()
	return n.Start(argv...).Wait()
}

// Must runs a command that has to exit 0, and returns its trimmed stdout.
func (n *Node) Must(argv ...string) string {
	n.t.Helper()
	return n.Start(argv...).Must()
}

// Sh is Must for a shell script, which stops at its first failure.
func (n *Node) Sh(script string) string {
	n.t.Helper()
	return n.Must("sh", "-ec", script)
}

// Eventually repeats a command until it exits 0, and returns its trimmed stdout.
func (n *Node) Eventually(argv ...string) string {
	n.t.Helper()
	var r Result
	check(n.t, poll(func() error {
		if r = n.Run(argv...); r.Code != 0 {
			return fmt.Errorf("still failing after %v: %v", Patience, r)
		}
		return nil
	}))
	return strings.TrimSpace(r.Stdout)
}

func start(t testing.TB, name string, argv []string) *Job {
	t.Helper()
	j := &Job{t: t, name: name, cmd: exec.Command(argv[0], argv[1:]...), done: make(chan struct{})}
	j.cmd.Stdout, j.cmd.Stderr = &j.stdout, &j.stderr
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	j.cmd.WaitDelay = 10 * time.Second // a child left running may keep the pipes open
	check(t, j.cmd.Start())
	go func() {
		_ = j.cmd.Wait() // ProcessState says how it ended
		close(j.done)
	}()
	return j
}

// Running reports whether the command has yet to end.
func (j *Job) Running() bool {
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

// Done is closed when the command has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Stdout returns what the command has printed so far.
func (j *Job) Stdout() string { return j.stdout.String() }

// Stderr returns what the command has printed to stderr so far.
func (j *Job) Stderr() string { return j.stderr.String() }

// Wait returns when the command has ended.
func (j *Job) Wait() Result {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(Patience):
		j.t.Fatalf("%s: still running after %v\n%s%s", j.name, Patience, j.Stdout(), j.Stderr())
	}
	code := j.cmd.ProcessState.ExitCode()
	if status, ok := j.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return Result{Command: j.name, Code: code, Stdout: j.Stdout(), Stderr: j.Stderr()}
}

// Must waits for a command that has to exit 0, and returns its trimmed stdout.
func (j *Job) Must() string {
	j.t.Helper()
	r := j.Wait()
	if r.Code != 0 {
		j.t.Fatal(r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Signal sends a signal to the command.
func (j *Job) Signal(signal syscall.Signal) {
	j.t.Helper()
	if !j.inNode {
		check(j.t, j.cmd.Process.Signal(signal))
		return
	}
	check(j.t, poll(func() error {
		if !j.Running() {
			j.t.Fatalf("cannot signal a command that has ended: %v", j.Wait())
		}
		pid, err := firstPID(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", j.cmd.Process.Pid))
		if err != nil {
			return err
		}
		return syscall.Kill(pid, signal)
	}))
}

// Kill ends the command if it is still running, and waits for that.
func (j *Job) Kill() {
	j.t.Helper()
	if j.Running() {
		_ = syscall.Kill(-j.cmd.Process.Pid, syscall.SIGKILL) // its own session's group, which may have just ended
	}
	j.Wait()
}

// host runs a program on the host and returns its stdout.
func host(argv ...string) (string, error) {
	out, err := exec.Command(argv[0], argv[1:]...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, exit.Stderr)
	}
	return string(out), err
}

func mustHost(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := host(argv...)
	check(t, err)
	return strings.TrimSpace(out)
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
