package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

func TestAStoppedStatusLeavesNoCheckRunning(t *testing.T) {
	dir := t.TempDir()
	pidFile, survived := filepath.Join(dir, "pid"), filepath.Join(dir, "survived")
	script := "(sleep 20; touch " + survived + ") & echo $! > " + pidFile + "; wait"
	fixture.WriteFile(t, filepath.Join(dir, "config.yaml"), `gates: {g: {checks: [{command: "`+script+`", timeout: 5m}]}}`, 0o644)
	status := fixture.Start(t, fixture.Readygate(t, dir, "status", "--watch"))
	var pid []byte
	fixture.Eventually(t, func() error {
		if pid, _ = os.ReadFile(pidFile); len(pid) == 0 {
			return errors.New("the check has not started")
		}
		return nil
	})
	status.Signal(syscall.SIGTERM)
	status.Wait(t)
	fixture.Eventually(t, func() error {
		// A process that has ended has no command line, even before it is reaped.
		if line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline"); len(line) > 0 {
			return errors.New("the check's child still runs")
		}
		return nil
	})
	if _, err := os.Stat(survived); err == nil {
		t.Error("the check's child outlived status")
	}
}
