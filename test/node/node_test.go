//go:build node

package node

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCommandsAndPower(t *testing.T) {
	t.Parallel()
	n := Boot(t)

	r := n.Run("sh", "-c", `hostname; cat /proc/1/comm; echo "$0" >&2; exit 7`, "${HOME} %n")
	if r.Code != 7 || r.Stdout != "master-0\nsystemd\n" || r.Stderr != "${HOME} %n\n" {
		t.Errorf("got %v", r)
	}
	job := n.Start("sh", "-c", "trap 'exit 3' TERM; touch /run/trapped; while sleep 0.1; do :; done")
	n.Eventually("test", "-e", "/run/trapped")
	job.Signal(syscall.SIGTERM)
	if r := job.Wait(); r.Code != 3 {
		t.Errorf("want the trap's exit 3, got %v", r)
	}
	if got := n.Sh("(while sleep 0.2 && kill -CONT $$; do :; done) >/dev/null 2>&1 & kill -STOP $$; echo continued"); got != "continued" {
		t.Errorf("after a stop, as at a shutdown: got %q", got)
	}

	n.WriteUnit("hello.service", "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=echo hello\n"+
		"[Install]\nWantedBy=multi-user.target\n")
	n.Enable("hello.service")
	boots := map[string]bool{n.ReadFile("/proc/sys/kernel/random/boot_id"): true}
	for _, cycle := range []func(){n.Reboot, func() { n.PowerOff(); n.Boot() }} {
		n.WriteFile("/run/lost", "", 0o644)
		cycle()
		n.AwaitActive("hello.service")
		n.AwaitJournal("hello", "-t", "echo")
		if n.Exists("/run/lost") {
			t.Error("/run survived a power cycle")
		}
		boots[n.ReadFile("/proc/sys/kernel/random/boot_id")] = true
	}
	if len(boots) != 3 {
		t.Errorf("three boots had the ids %v", boots)
	}
}

func TestPartition(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, 3)
	c.Boot()
	const refused, timedOut = 7, 28 // curl's exit codes; nothing listens on port 9
	want := func(from int, to, seconds string, code int) {
		t.Helper()
		if r := c.Nodes[from].Run("curl", "--max-time", seconds, "http://"+to+":9"); r.Code != code {
			t.Errorf("want exit %d, got %v", code, r)
		}
	}
	c.Partition(c.Nodes[0])
	want(0, "master-1", "0.5", timedOut)
	want(2, "master-0", "0.5", timedOut)
	want(1, "master-2", "60", refused)
	c.Heal()
	want(0, "master-1", "60", refused)
}

func TestKilledRunIsSwept(t *testing.T) {
	const victim = "READYGATE_TEST_VICTIM"
	if os.Getenv(victim) != "" {
		fmt.Println(Boot(t).cluster.space)
		time.Sleep(Patience)
		return
	}
	t.Parallel()
	alive := Boot(t)

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victim+"=1")
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	check(t, cmd.Process.Kill())
	if err := cmd.Wait(); !strings.HasPrefix(line, workspacePrefix) {
		t.Fatalf("the run to be killed printed %q and ended with %v", line, err)
	}
	dead := workspace(strings.TrimSpace(line))

	check(t, poll(func() error {
		if events, _ := os.ReadFile(dead.cgroup().file("cgroup.events")); strings.Contains(string(events), "populated 1") {
			return fmt.Errorf("%s is still running", dead)
		}
		return nil
	}))
	New(t)
	for _, path := range []string{dead.dir(), dead.cgroup().file(""), netnsPath(string(dead) + "-hub")} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
	alive.AwaitActive("basic.target")
}

func TestConsoleNeverFills(t *testing.T) {
	t.Parallel()
	// The getty hangs the console up when it starts, which would fail the write.
	Boot(t).Sh("systemctl mask --now console-getty.service && seq 50000 >/dev/console")
}
