package systemd

import (
	"strings"
	"testing"
)

// Each log has the wanted line between two bars.
func TestErrorLine(t *testing.T) {
	for _, log := range []string{
		"||",
		"starting\n|no such file|\n\n",
		"|Error: unknown flag: --x|\nUsage:\n  --level string",
		"E0101 10:00:00 a.go:1] retrying\n|E0101 10:00:01 run.go:72] command failed|\nI0101 10:00:01 stopped",
		`|{"level":"fatal","msg":"discovery failed"}|` + "\n" + `{"level":"info","msg":"closed"}`,
		"|panic: freepages: failed|\n\ngoroutine 1 [running]:\nmain.main()",
	} {
		if got, want := ErrorLine(strings.Split(strings.ReplaceAll(log, "|", ""), "\n")), strings.Split(log, "|")[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
