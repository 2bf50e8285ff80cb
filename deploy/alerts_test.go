//go:build system

package deploy

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/test/fixture"
)

func TestAlertRules(t *testing.T) {
	run(t, fixture.Tool(t, "promtool"), "test", "rules", "prometheus/alerts_test.yaml")
}

func TestEveryAlertHasACaseAndARunbookEntry(t *testing.T) {
	cases, runbook := read(t, "prometheus/alerts_test.yaml"), read(t, "../docs/reference/runbook.md")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yaml"), -1)
	for _, alert := range alerts {
		if !strings.Contains(cases, "- alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no case in which it fires", alert[1])
		}
		if !strings.Contains(cases, "runbook.md#"+strings.ToLower(alert[1])+"\n") {
			t.Errorf("%s has no runbook_url of its own", alert[1])
		}
		if !strings.Contains(runbook, "\n## "+alert[1]+"\n") {
			t.Errorf("%s has no runbook entry", alert[1])
		}
	}
	if entries := strings.Count(runbook, "\n## "); entries != len(alerts) {
		t.Errorf("the runbook has %d entries for %d alerts", entries, len(alerts))
	}
}

func TestRunbookExplainsEveryFallback(t *testing.T) {
	runbook := read(t, "../docs/reference/runbook.md")
	for _, reason := range gate.Fallbacks() {
		if !strings.Contains(runbook, "`"+string(reason)+"`") {
			t.Errorf("the runbook does not explain the fallback %s", reason)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	fixture.Must(t, err)
	return string(content)
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}
