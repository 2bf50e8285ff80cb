package dropin

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"readygate/units/unitfile"
)

const (
	marker = "# readygate drop-in, format "

	header = marker + `2
# Written by "readygate units sync", which overwrites any edit.

[Unit]
Wants=readygate.socket
After=readygate.socket
`

	// A target is ordered after the units that it wants only if they have
	// DefaultDependencies=yes. These are that setting's other effects.
	ownDependencies = `# The default dependencies, spelled out so that no target waits for this unit.
DefaultDependencies=no
Requires=sysinit.target
After=sysinit.target basic.target
Conflicts=shutdown.target
Before=shutdown.target
`

	notifyAccess = `# Lets the wait show its cause and extend the start timeout.
NotifyAccess=exec
`
)

// render returns the drop-in for a unit, which is given without that drop-in.
func render(unit *unitfile.Unit, opts Options) (string, error) {
	if err := checkHoldable(unit); err != nil {
		return "", err
	}
	command, err := waitCommand(opts)
	if err != nil {
		return "", err
	}
	content := header
	if unit.Bool("Unit", "DefaultDependencies", true) {
		content += ownDependencies
	}
	content += "\n[Service]\n"
	if !hearsExecStartPre(unit) {
		content += notifyAccess
	}
	return content + "ExecStartPre=" + command + "\n" + strandedLine(opts.Binary), nil
}

// hearsExecStartPre reports whether NotifyAccess= is "exec" or "all". Unset, it is
// "none", or "main" under Type=notify, and "exec" includes the main process.
func hearsExecStartPre(unit *unitfile.Unit) bool {
	for _, s := range slices.Backward(unit.All("Service", "NotifyAccess")) {
		switch s.Value { // systemd ignores any other value
		case "exec", "all":
			return true
		case "none", "main":
			return false
		}
	}
	return false
}

func checkHoldable(unit *unitfile.Unit) error {
	if !strings.HasSuffix(string(unit.Name), ".service") {
		return errors.New("only a service can be held; hold the service that it starts or that needs it")
	}
	if unit.Name == "readygate.service" {
		return errors.New("the daemon would wait for itself")
	}
	for _, s := range unit.All("Service", "ExecStartPre") {
		if s.Value == "" && s.Source.File != unit.Path && filepath.Base(s.Source.File) > FileName {
			return fmt.Errorf("%s resets ExecStartPre= after %s and would drop the wait; give that file a name that sorts earlier", s.Source, FileName)
		}
	}
	return nil
}

func waitCommand(opts Options) (string, error) {
	// "+" runs the wait as root and outside the unit's sandbox.
	program, err := unitfile.QuoteProgram("+", opts.Binary)
	if err != nil {
		return "", err
	}
	words := []string{program, "wait", "--hold", "%n"}
	for _, flag := range opts.Flags {
		words = append(words, unitfile.Quote(flag))
	}
	return strings.Join(words, " "), nil
}

// isFormat1Of reports whether old is what the first release wrote for content,
// whichever gates it names: the config decides those for it too.
func isFormat1Of(content, old string) bool {
	head, rest, _ := strings.Cut(strings.Replace(content, marker+"2", marker+"1", 1), "--hold %n")
	flags, _, _ := strings.Cut(rest, "\n")
	return strings.HasPrefix(old, head) && strings.HasSuffix(old, " --unit %n"+flags+"\n")
}
