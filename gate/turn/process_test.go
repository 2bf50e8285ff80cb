package turn

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// TestAProcessOutlivesItsExec watches a child that does, again and again, what
// readygate exec does once. It then ends, and is not reaped.
func TestAProcessOutlivesItsExec(t *testing.T) {
	const variable = "READYGATE_TEST_EXECS_LEFT"
	if left, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		if left == 0 {
			fixture.WriteFile(t, "done", "", 0o600)
			return
		}
		t.Setenv(variable, strconv.Itoa(left-1))
		offMainThread(func() { fixture.Must(t, syscall.Exec(os.Args[0], os.Args, os.Environ())) })
	}
	self, err := os.Executable()
	fixture.Must(t, err)
	child := exec.Command(self, "-test.run=^"+t.Name()+"$")
	child.Dir, child.Env = t.TempDir(), append(os.Environ(), fmt.Sprint(variable, "=", 20))
	fixture.Must(t, child.Start())
	defer func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	}()
	for p := FindProcess(child.Process.Pid); p.Alive(); {
	}
	if _, err := os.Stat(child.Dir + "/done"); err != nil {
		t.Fatal("the child was taken for ended while it still ran")
	}
}

func offMainThread(f func()) {
	runtime.LockOSThread()
	if syscall.Gettid() != os.Getpid() {
		f()
		return
	}
	go offMainThread(f)
	select {}
}

func TestAReusedIDIsAnotherProcess(t *testing.T) {
	if !FindProcess(os.Getpid()).Alive() || (Process{PID: os.Getpid(), Started: "1"}).Alive() || FindProcess(0).Alive() {
		t.Fatal("want only this very process to be alive")
	}
}
