package cli

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"readygate/test/fixture"
)

// A terminal is a pty with one program on it.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	done   chan struct{}

	mu     sync.Mutex // guards output
	output []byte
}

func openTerminal(t *testing.T, cmd *exec.Cmd, columns uint16) *terminal {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	fd := int(master.Fd())
	fixture.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	fixture.Must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: columns}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	fixture.Must(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fixture.Must(t, err)
	defer slave.Close()

	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.Env = append(cmd.Env, "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	fixture.Must(t, cmd.Start())
	term := &terminal{t: t, cmd: cmd, master: master, done: make(chan struct{})}
	go term.listen()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-term.done
		_ = master.Close()
	})
	return term
}

func (term *terminal) listen() {
	defer close(term.done)
	for chunk := make([]byte, 4096); ; {
		n, err := term.master.Read(chunk)
		if err != nil {
			_ = term.cmd.Wait() // end has the exit code
			return
		}
		term.mu.Lock()
		term.output = append(term.output, chunk[:n]...)
		term.mu.Unlock()
	}
}

func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.output)
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := term.master.WriteString(keys)
	fixture.Must(term.t, err)
}

func (term *terminal) await(text string) {
	term.t.Helper()
	fixture.Eventually(term.t, func() error {
		if !strings.Contains(term.text(), text) {
			return fmt.Errorf("%q is not on the terminal: %q", text, term.text())
		}
		return nil
	})
}

// end returns the exit code, and the lines that are left on the screen.
func (term *terminal) end() (code int, screen []string) {
	term.t.Helper()
	fixture.Eventually(term.t, func() error {
		select {
		case <-term.done:
			return nil
		default:
			return fmt.Errorf("it still runs: %q", term.text())
		}
	})
	for line := range strings.SplitSeq(strings.TrimSuffix(term.text(), "\r\n"), "\r\n") {
		drafts := strings.Split(line, eraseLine)
		screen = append(screen, drafts[len(drafts)-1])
	}
	return term.cmd.ProcessState.ExitCode(), screen
}

const eraseLine = "\r\x1b[K"
