//go:build node

package replay

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
	"readygate/test/node"
)

const configPath = "/etc/readygate/config.yaml"

// hold installs readygate on a node, running or not, and holds the config's units.
func hold(n *node.Node, config string) {
	n.WriteFile(configPath, config, 0o644)
	n.InstallReadygate()
	if n.Running() {
		n.Must("readygate", "units", "sync")
	} else {
		n.Chroot("readygate", "units", "sync")
	}
}

// example returns a file of deploy/examples.
func example(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(fixture.Root(t), "deploy/examples", name))
	fixture.Must(t, err)
	return string(content)
}

// replace is strings.ReplaceAll for text that has to be there.
func replace(t *testing.T, text, old, replacement string) string {
	t.Helper()
	wantText(t, text, old)
	return strings.ReplaceAll(text, old, replacement)
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("want %q in:\n%s", part, text)
		}
	}
	return nil
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	fixture.Must(t, lacks(text, parts...))
}

func wantExit(t *testing.T, r node.Result, code int) node.Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("want exit %d, got %v", code, r)
	}
	return r
}

func wantProperty(t *testing.T, n *node.Node, unit, name, want string) {
	t.Helper()
	if got := n.Property(unit, name); got != want {
		t.Fatalf("%s: %s has %s=%s, want %s", n.Name, unit, name, got, want)
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// wantHeld checks that the unit is in ExecStartPre=, so its service has not begun.
func wantHeld(t *testing.T, n *node.Node, unit string) {
	t.Helper()
	wantProperty(t, n, unit, "SubState", "start-pre")
}

// awaitHeld returns once "systemctl status" shows the unit held, with that cause.
func awaitHeld(t *testing.T, n *node.Node, unit string, cause ...string) {
	t.Helper()
	fixture.Eventually(t, func() error { return lacks(n.Property(unit, "StatusText"), cause...) })
	wantHeld(t, n, unit)
}

func status(t *testing.T, n *node.Node, name gate.Name) gate.Status {
	t.Helper()
	var document struct{ Gates []gate.Status }
	r := n.Run("readygate", "status", "--json", string(name))
	if err := json.Unmarshal([]byte(r.Stdout), &document); err != nil || len(document.Gates) == 0 {
		t.Fatalf("want a gate's status, got %v (%v)", r, err)
	}
	return document.Gates[len(document.Gates)-1] // the gates that it needs come first
}

func scrape(n *node.Node) string {
	return n.Eventually("curl", "-fsS", "http://127.0.0.1:10290/metrics") + "\n"
}

func awaitSamples(t *testing.T, n *node.Node, samples ...string) {
	t.Helper()
	for _, sample := range samples {
		fixture.Eventually(t, func() error { return lacks(scrape(n), "\n"+sample+"\n") })
	}
}

// saveHistory checks that the boot's history can be drawn, and keeps it on request.
func saveHistory(t *testing.T, n *node.Node, name string) {
	t.Helper()
	for format, mark := range map[string]string{"svg": "</svg>", "json": `"passed"`} {
		history := n.Must("readygate", "history", "--"+format)
		wantText(t, history, mark)
		if dir := os.Getenv("READYGATE_TEST_ARTIFACTS"); dir != "" {
			fixture.WriteFile(t, filepath.Join(dir, name+"-"+n.Name+"."+format), history+"\n", 0o644)
		}
	}
}
