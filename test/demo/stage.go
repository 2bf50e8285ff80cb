package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"readygate/test/fixture"
)

// readingPause lets someone at a terminal follow the story.
const readingPause = 700 * time.Millisecond

func (*node) say(format string, args ...any) {
	if term.IsTerminal(1) {
		time.Sleep(readingPause)
		format = "\x1b[1m" + format + "\x1b[0m"
	}
	fmt.Printf("\n"+format+"\n", args...)
}

// serve starts the daemon, and waits until it answers.
func (n *node) serve() {
	args := []string{"serve", "--metrics-listen", n.metrics}
	fmt.Fprintln(&speaker{name: "daemon"}, "$ readygate", strings.Join(args, " "))
	daemon := fixture.Start(n.t, fixture.Readygate(n.t, n.dir, args...))
	fixture.Eventually(n.t, func() error {
		if daemon.Exited() {
			n.t.Fatalf("the daemon has ended: %v", daemon.Wait(n.t))
		}
		conn, err := net.Dial("unix", n.dir+"/run/readygate.sock")
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// start runs readygate on behalf of who, and shows what it prints.
func (n *node) start(who string, args ...string) *fixture.Process {
	out := &speaker{name: who}
	fmt.Fprintln(out, "$ readygate", strings.Join(args, " "))
	cmd := fixture.Readygate(n.t, n.dir, args...)
	cmd.Stdout, cmd.Stderr = out, out
	return fixture.Start(n.t, cmd)
}

func (n *node) finish(want int, who string, p *fixture.Process) {
	code := p.Wait(n.t).Code
	fmt.Fprintln(&speaker{name: who}, "exit", code)
	if code != want {
		n.t.Fatalf("readygate exited %d for %s, want %d", code, who, want)
	}
}

func (n *node) run(want int, who string, args ...string) { n.finish(want, who, n.start(who, args...)) }

func (n *node) showMetrics(names ...string) {
	client := http.Client{Timeout: fixture.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.metrics + "/metrics")
	fixture.Must(n.t, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if name, _, _ := strings.Cut(lines.Text(), "{"); slices.Contains(names, name) {
			fmt.Fprintln(&speaker{name: "metrics"}, lines.Text())
		}
	}
}

// A speaker prints whole lines under a name.
type speaker struct {
	name string
	mu   sync.Mutex // guards rest
	rest []byte
}

func (s *speaker) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rest = append(s.rest, p...)
	for {
		line, rest, whole := bytes.Cut(s.rest, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		fmt.Printf("%10s | %s\n", s.name, line)
		s.rest = rest
	}
}
