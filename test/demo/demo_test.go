package main

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"readygate/test/fixture"
)

const asDemo = "READYGATE_TEST_AS_DEMO"

// TestMain lets the test binary stand for the demo, which saves linking etcd twice.
func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	m.Run()
}

// runDemo runs the demo with only that directory on PATH, and wants the patterns in order.
func runDemo(t *testing.T, path string, patterns ...string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{asDemo + "=1", "PATH=" + path, "READYGATE_TEST_BINARY=" + fixture.Binary(t)}
	result := fixture.Start(t, cmd).Wait(t)
	if result.Code != 0 {
		t.Fatal(result)
	}
	rest := result.Stdout
	for _, pattern := range patterns {
		match := regexp.MustCompile(pattern).FindStringIndex(rest)
		if match == nil {
			t.Fatalf("want %q next: %v", pattern, result)
		}
		rest = rest[match[1]:]
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	runDemo(t, t.TempDir(),
		`etcd \| .*etcd.key does not exist`,
		`script \| .*etcd.key is another certificate's key.*\n *script \| exit 124`,
		`readygate_gate_timed_out{gate="etcd"} 1`,
		`etcd \| exit 0`,
		`apiserver \| exit 0`,
		`No kube-apiserver is on PATH`,
		`readygate history(?s:.*)another certificate's key`)
}
