// Package faults_test gives real servers each fault that a check must tell
// apart, and asserts the exit code and the cause that the binary reports.
package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"readygate/test/fixture"
)

// A check is a one-off flag and its value.
type check []string

func newCheck(kind, format string, args ...any) check {
	return check{"--" + kind, fmt.Sprintf(format, args...)}
}

func (c check) wait(t *testing.T, flags ...string) fixture.Result {
	t.Helper()
	result := fixture.Run(t, append(append([]string{"wait"}, c...), flags...)...)
	for _, banned := range []string{"SECRET", "context deadline", "context canceled", "rpc error"} {
		if strings.Contains(result.Stdout+result.Stderr, banned) {
			t.Errorf("%v shows %q: %v", c, banned, result)
		}
	}
	return result
}

func (c check) opens(t *testing.T, flags ...string) {
	t.Helper()
	if result := c.wait(t, append(flags, "--timeout", "100s")...); result.Code != 0 {
		t.Errorf("%v, want exit 0: %v", c, result)
	}
}

// fails demands the cause from a wait that times out and from a single look.
func (c check) fails(t *testing.T, causes ...string) {
	t.Helper()
	c.timesOut(t, causes...)
	fixture.Eventually(t, func() error { return c.expect(t, 1, causes, "--once") })
}

// timesOut allows ever longer waits, since on a loaded machine a short one may
// end before the check has got to the fault.
func (c check) timesOut(t *testing.T, causes ...string) {
	t.Helper()
	timeout := 250 * time.Millisecond
	fixture.Eventually(t, func() error {
		timeout = min(2*timeout, 8*time.Second)
		return c.expect(t, 124, causes, "--timeout", timeout.String())
	})
}

// expect ends the test at a wrong exit code, and returns an error for a wrong cause.
func (c check) expect(t *testing.T, code int, causes []string, flags ...string) error {
	t.Helper()
	result := c.wait(t, flags...)
	if result.Code != code {
		t.Fatalf("%v %v, want exit %d: %v", c, flags, code, result)
	}
	t.Log(result.LastLine())
	for _, cause := range causes {
		if !strings.Contains(result.LastLine(), cause) {
			return fmt.Errorf("%v %v, want %q in the last line: %v", c, flags, cause, result)
		}
	}
	return nil
}

func TestNothingListens(t *testing.T) {
	address := fixture.FreeAddress(t)
	subtests := map[string]func(*testing.T){
		"unix": func(t *testing.T) { newCheck("unix", "%s/s", fixture.Dir(t)).fails(t, "/s does not exist") },
	}
	for _, kind := range []string{"tcp", "http", "etcd", "apiserver"} {
		subtests[kind] = func(t *testing.T) {
			newCheck(kind, "%s", address).fails(t, address, "connection refused: nothing listens there")
		}
	}
	fixture.Together(t, subtests)
}
