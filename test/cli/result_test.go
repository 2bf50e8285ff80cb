package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"readygate/test/fixture"
)

// A process is a readygate that runs.
type process struct {
	*fixture.Process
	host *host
	args []string
}

// awaitSaying returns when text is on stderr.
func (p *process) awaitSaying(text string) *process {
	p.host.t.Helper()
	p.AwaitStderr(p.host.t, p.host.expand(text))
	return p
}

// freeze returns when SIGSTOP has reached every thread.
func (p *process) freeze() {
	p.host.t.Helper()
	p.Signal(syscall.SIGSTOP)
	fixture.Eventually(p.host.t, func() error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		for _, thread := range threads {
			if status, err := os.ReadFile(thread); err == nil && !strings.Contains(string(status), "(stopped)") {
				return fmt.Errorf("%s does not say stopped", thread)
			}
		}
		return nil
	})
}

func (p *process) stillRuns() {
	p.host.t.Helper()
	if p.Exited() {
		p.end().fail("it should still be waiting")
	}
}

func (p *process) end() result {
	p.host.t.Helper()
	r := p.Wait(p.host.t)
	r.Stdout, r.Stderr = p.host.hide(r.Stdout), p.host.hide(r.Stderr)
	return result{Result: r, t: p.host.t, args: p.args}
}

// A result is what a readygate has left behind. Its assertions chain.
type result struct {
	fixture.Result
	t    *testing.T
	args []string
}

func (r result) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("readygate %q: "+format+"\n%s", append(append([]any{r.args}, args...), r.Result)...)
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.Code != code {
		r.fail("want exit %d", code)
	}
	return r
}

func (r result) has(where, text string, parts []string) result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.fail("%s lacks %q", where, part)
		}
	}
	return r
}

// because wants the last line on stderr to be exactly this cause.
func (r result) because(cause string) result {
	r.t.Helper()
	if want := "readygate: cause: " + cause; r.LastLine() != want {
		r.fail("want the last line %q", want)
	}
	return r
}

func (r result) endsSaying(parts ...string) result {
	r.t.Helper()
	return r.has("the last line on stderr", r.LastLine(), parts)
}

func (r result) says(parts ...string) result {
	r.t.Helper()
	return r.has("stderr", r.Stderr, parts)
}

func (r result) prints(parts ...string) result {
	r.t.Helper()
	return r.has("stdout", r.Stdout, parts)
}

func (r result) printsOnly(text string) result {
	r.t.Helper()
	if r.Stdout != text {
		r.fail("want exactly %q on stdout", text)
	}
	return r
}

func (r result) omits(text string) result {
	r.t.Helper()
	if strings.Contains(r.Stdout+r.Stderr, text) {
		r.fail("the output has %q", text)
	}
	return r
}

// decode wants stdout to be one JSON document.
func decode[T any](r result) (document T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &document); err != nil {
		r.fail("stdout is not one JSON document: %v", err)
	}
	return document
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s lacks %q:\n%s", what, part, text)
		}
	}
}
