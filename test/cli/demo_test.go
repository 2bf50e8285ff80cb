//go:build !quick

package cli

import (
	"os/exec"
	"regexp"
	"testing"

	"readygate/test/fixture"
)

// runDemo runs the demo with only that directory on PATH, and wants the patterns in order.
func runDemo(t *testing.T, path string, patterns ...string) {
	cmd := exec.Command(fixture.Program(t, "./test/demo"))
	cmd.Env = []string{"PATH=" + path, "READYGATE_TEST_BINARY=" + fixture.Binary(t)}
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
