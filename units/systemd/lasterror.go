package systemd

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

// errorLine matches how klog, zap, logrus, the flag packages and Go itself begin an error.
var errorLine = regexp.MustCompile(`^[EF]\d{4} |"level":"(error|fatal|panic)"|level=(error|fatal|panic)|^(?i:error|fatal|panic)\b|^(flag provided|invalid value)`)

// ErrorLine picks from a program's last lines the one that says why it exited:
// the last that is marked as an error, since a usage text or a stack may follow it, or else the last.
func ErrorLine(lines []string) (found string) {
	for _, line := range slices.Backward(lines) {
		if errorLine.MatchString(line) {
			return gate.OneLine(line)
		}
		if found == "" {
			found = gate.OneLine(strings.TrimSpace(line))
		}
	}
	return found
}

// A journalRead is one search for the error line of the run that ended at a time.
type journalRead struct {
	ended   time.Duration
	search  context.Context // ends once line is set
	line    string
	earlier string // the line of the search before
}

// lastError returns the error line of a service's last run that ended, or "".
// A slow journal holds no one up: a later caller gets its answer.
func (m *Manager) lastError(ctx context.Context, s state) string {
	const patience = 300 * time.Millisecond
	ended := max(s.mainEnded, s.mainBegan) // a new run resets the end of the one before
	m.mu.Lock()
	read := m.lastErrors[s.name]
	if last := read; last == nil || last.ended != ended && last.search.Err() != nil {
		search, done := context.WithCancel(context.Background())
		read = &journalRead{ended: ended, search: search}
		if m.lastErrors[s.name] = read; last != nil {
			read.earlier = last.line
		}
		go func() {
			defer done()
			time.Sleep(ended + patience/3 - sys.Uptime()) // for journald to take in the last lines
			read.line = readErrorLine(s)
		}()
	}
	m.mu.Unlock()
	select {
	case <-read.search.Done():
		return read.line
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return read.earlier
}

func readErrorLine(s state) string {
	ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "journalctl", "--quiet", "--boot", "--all", "--reverse", "--lines=1000", "--output=json",
		"--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_COMM,_SYSTEMD_INVOCATION_ID", "_SYSTEMD_UNIT="+string(s.name)).Output() // with no journal there is no line
	var lines []string
	var run string
	for text := range bytes.Lines(out) {
		var entry struct {
			Message    string `json:"MESSAGE"`
			Identifier string `json:"SYSLOG_IDENTIFIER"`
			Command    string `json:"_COMM"`
			Run        string `json:"_SYSTEMD_INVOCATION_ID"`
		}
		if json.Unmarshal(text, &entry) != nil || entry.Identifier == "readygate" || entry.Command == "readygate" || s.mainPID != 0 && entry.Run == s.invocation {
			continue
		}
		if len(lines) > 0 && entry.Run != run {
			break
		}
		lines, run = append(lines, entry.Message), entry.Run
	}
	slices.Reverse(lines)
	return ErrorLine(lines)
}
