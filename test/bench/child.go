package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"readygate/test/fixture"
)

// A command is a program to be measured.
type command struct {
	argv []string
	env  []string
	// waiting is what it prints once it has looked and has to wait.
	waiting string
	// never is text that shows that it did other work than the row says.
	never string
	exit  int // its exit code
}

// A child is a running command. Unlike a fixture.Process it writes to a file,
// so nothing stands between its exit and the clock.
type child struct {
	command
	cmd          *exec.Cmd
	log          string
	began, ended time.Time
	done         chan struct{}
}

func start(t fixture.TB, c command) *child {
	output, err := os.Create(filepath.Join(fixture.Dir(t), "output"))
	fixture.Must(t, err)
	defer output.Close()
	p := &child{command: c, cmd: exec.Command(c.argv[0], c.argv[1:]...), log: output.Name(), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error, 1)
	go func() {
		// Pdeathsig fires when the forking thread ends, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		p.began = time.Now()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // finish looks at the exit code
			p.ended = time.Now()
		}
	}()
	fixture.Must(t, <-started)
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have ended
		<-p.done
	})
	return p
}

func (p *child) output() string {
	text, _ := os.ReadFile(p.log) // an empty log fails whoever looks for text in it
	return string(text)
}

func (p *child) procDir() string { return fmt.Sprintf("/proc/%d", p.cmd.Process.Pid) }

func (p *child) mustRun(t fixture.TB) {
	select {
	case <-p.done:
		t.Fatalf("%s ended too early (%v)\n%s", p.cmd, p.cmd.ProcessState, p.output())
	default:
	}
}

func (p *child) mustStayOnTask(t fixture.TB) {
	if output := p.output(); p.never != "" && strings.Contains(output, p.never) {
		t.Fatalf("%s printed %q\n%s", p.cmd, p.never, output)
	}
}

// awaitWaiting returns once the child has found its condition false.
func (p *child) awaitWaiting(t fixture.TB) {
	fixture.Eventually(t, func() error {
		p.mustRun(t)
		if output := p.output(); !strings.Contains(output, p.waiting) {
			return fmt.Errorf("%s has not printed %q\n%s", p.cmd, p.waiting, output)
		}
		return nil
	})
}

// awaitExit does no more than that, so it cannot disturb another measurement.
func (p *child) awaitExit(t fixture.TB) {
	select {
	case <-p.done:
	case <-time.After(fixture.Patience):
		t.Fatalf("%s still runs after %v\n%s", p.cmd, fixture.Patience, p.output())
	}
}

// finish returns when the child exited, which it must do with its exit code and not before since.
func (p *child) finish(t fixture.TB, since time.Time) time.Duration {
	p.awaitExit(t)
	switch output := p.output(); {
	case p.cmd.ProcessState.ExitCode() != p.exit:
		t.Fatalf("%s: %v\n%s", p.cmd, p.cmd.ProcessState, output)
	case p.ended.Before(since):
		t.Fatalf("%s passed before its condition held\n%s", p.cmd, output)
	}
	p.mustStayOnTask(t)
	return p.ended.Sub(since)
}

// cpu includes the children that it waited for.
func (p *child) cpu() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// timeWhole runs a command from before its fork to its exit.
func timeWhole(t fixture.TB, c command) time.Duration {
	p := start(t, c)
	return p.finish(t, p.began)
}
