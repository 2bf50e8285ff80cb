package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

var commands = []string{"wait", "exec", "status", "history", "validate", "init", "units", "bypass", "serve", "version", "help", "completion"}

func TestHelp(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	h.run("--help").exits(0).prints(commands...).prints("Examples:", "124 ")
	h.run("--version").exits(0).printsOnly(h.run("version").exits(0).prints("readygate ").Stdout)
	for _, name := range commands {
		help := h.run(name, "--help").exits(0).prints("Usage: readygate "+name, "--config")
		h.run("help", name).exits(0).printsOnly(help.Stdout)
		_, examples, _ := strings.Cut(help.Stdout, "Examples:\n")
		examples, flags, _ := strings.Cut(examples, "\n\n")
		contains(t, "the examples", examples, "readygate "+name)
		for line := range strings.Lines(examples) {
			own, _, _ := strings.Cut(line, " -- ")
			for word := range strings.FieldsSeq(own) {
				if strings.HasPrefix(word, "--") && !strings.Contains(flags, word+" ") {
					help.fail("an example has %s, which is no flag", word)
				}
			}
		}
	}
}

func TestTheCommandReferenceIsTrue(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(fixture.Root(t), "docs/reference/commands.md"))
	fixture.Must(t, err)
	if r := fixture.Run(t, "help", "--markdown"); r.Code != 0 || r.Stdout != string(page) {
		t.Fatal("the page is out of date; run: go run ./cmd/readygate help --markdown > docs/reference/commands.md")
	}
}
