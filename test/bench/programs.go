package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"readygate/test/bench/score"
	"readygate/test/fixture"
)

// A need is a program or a right without which a benchmark cannot run.
type need string

const (
	root        need = "root"
	nodes       need = "systemd-nspawn"
	apiserver   need = "kube-apiserver"
	wait4x      need = "wait4x"
	waitForIt   need = "wait-for-it"
	inotifywait need = "inotifywait"
	curl        need = "curl"
)

const wait4xVersion = "v3.6.0"

// provide finds or builds what is needed, and returns what is lacking.
func (s *session) provide(needs []need) string {
	for _, n := range needs {
		if _, ok := s.programs[n]; ok {
			continue
		}
		var path string
		if err := fixture.Within(func(t *fixture.Scope) { path = s.find(t, n) }); err != nil {
			return strings.Join(strings.Fields(err.Error()), " ")
		}
		s.programs[n] = path
	}
	return ""
}

func (s *session) find(t fixture.TB, n need) string {
	switch n {
	case root:
		if os.Geteuid() != 0 {
			t.Fatalf("needs root")
		}
		return ""
	case apiserver:
		return fixture.Tool(t, string(n))
	case wait4x:
		return install(s.scope, buildWait4x(t), "wait4x")
	case nodes:
		fixture.Tool(t, string(n))
		path := filepath.Join(fixture.Dir(s.scope), "onnode")
		build(t, fixture.Root(t), "./test/bench/onnode", path, "-tags=node")
		return path
	default:
		path, err := exec.LookPath(string(n))
		if err != nil {
			t.Fatalf("needs %s, from Debian's package %s", n, cmp.Or(map[need]string{inotifywait: "inotify-tools"}[n], string(n)))
		}
		return path
	}
}

// readygateBinary installs a copy of the given binary or of a new build.
func readygateBinary(t fixture.TB, given string) string {
	if given == "" {
		given = filepath.Join(fixture.Dir(t), "readygate")
		build(t, fixture.Root(t), "./cmd/readygate", given, releaseFlags(t)...)
	}
	return install(t, given, "readygate")
}

// buildWait4x builds inside wait4x's own module, which leaves ours alone.
func buildWait4x(t fixture.TB) string {
	path := filepath.Join(cacheDir(t, "wait4x-"+wait4xVersion+"-"+runtime.Version()), "wait4x")
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		var module struct{ Dir string }
		fixture.Must(t, json.Unmarshal(goTool(t, fixture.Dir(t), "mod", "download", "-json", "wait4x.dev/v3@"+wait4xVersion), &module))
		build(t, module.Dir, "./cmd/wait4x", path, releaseFlags(t)...)
	}
	return path
}

// install copies a program. A rebuild then cannot affect the run, and every Go
// program starts from pages that reached the page cache in the same way.
func install(t fixture.TB, from, name string) string {
	content, err := os.ReadFile(from)
	fixture.Must(t, err)
	return fixture.WriteFile(t, filepath.Join(fixture.Dir(t), name), content, 0o755)
}

// releaseFlags reads the tags from the packages' script, so that they cannot drift apart.
func releaseFlags(t fixture.TB) []string {
	script, err := os.ReadFile(filepath.Join(fixture.Root(t), "deploy/package/build"))
	fixture.Must(t, err)
	tags := regexp.MustCompile(`go build .*-tags ([\w,]+)`).FindSubmatch(script)
	if tags == nil {
		t.Fatalf("cannot find the build tags in deploy/package/build")
	}
	return []string{"-trimpath", "-tags=" + string(tags[1]), "-ldflags=-s -w"}
}

func cacheDir(t fixture.TB, name string) string {
	cache, err := os.UserCacheDir()
	fixture.Must(t, err)
	return filepath.Join(cache, "readygate-bench", name)
}

func build(t fixture.TB, module, pkg, path string, flags ...string) {
	log.Printf("compiling %s", pkg)
	goTool(t, module, slices.Concat([]string{"build"}, flags, []string{"-o", path, pkg})...)
}

func goTool(t fixture.TB, dir string, args ...string) []byte {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return out
}

func binarySize(b *bench) {
	info, err := os.Stat(b.readygate)
	fixture.Must(b, err)
	b.report(score.Row{
		Work: "The binary", Unit: score.MB,
		Ours: score.Figure{Value: float64(info.Size()) / 1e6}, Targets: []score.Target{score.AtMost(23)},
	})
}

func describeMachine(s *session) string {
	field := func(path, pattern string) string {
		text, _ := os.ReadFile(path) // what cannot be read is unknown
		if match := regexp.MustCompile("(?m)^" + pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	version, err := exec.Command(s.readygate, "version").Output()
	if err != nil {
		s.scope.Fatalf("cannot run readygate: %v", err)
	}
	return fmt.Sprintf("Hardware: %s (%s), %d cores, %s kB of memory. %s, Linux %s, load %s at the start.\n%s; wait4x %s.",
		field("/proc/cpuinfo", `model name\s*: (.*)`), runtime.GOARCH, runtime.NumCPU(), field("/proc/meminfo", `MemTotal:\s*(\d+)`),
		field("/etc/os-release", `PRETTY_NAME="(.*)"`), field("/proc/sys/kernel/osrelease", "(.+)"), field("/proc/loadavg", `(\S+)`),
		strings.TrimSpace(string(version)), wait4xVersion)
}
