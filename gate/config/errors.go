package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"readygate/gate"
	"readygate/gate/option"
)

// An Error is one fault in a config.
type Error struct {
	Position gate.Position // for a one-off, File is the flag
	Subject  string        // such as `gate "etcd", cert check`; may be empty
	Message  string
}

func (e Error) Error() string {
	if e.Subject == "" {
		return fmt.Sprintf("%s: %s", e.Position, e.Message)
	}
	return fmt.Sprintf("%s: %s: %s", e.Position, e.Subject, e.Message)
}

// Errors is the faults of a config, in file order. It prints one a line.
type Errors struct { //nolint:errname // a list of Error, as go/scanner has
	List []Error
	More int // how many were left out
	// public is set if any user may read every file that the messages could quote.
	public bool
	// envMissing is set if a file of env_files does not exist.
	envMissing bool
}

// LacksEnvFile reports whether a Loader's error may pass once a file of env_files is written.
func LacksEnvFile(err error) bool {
	faults, ok := errors.AsType[*Errors](err)
	return ok && faults.envMissing
}

// Public returns the text of a Loader's error for where any user can read it.
// Messages quote values, so those about a private config give only the places.
func Public(err error) string {
	faults, ok := errors.AsType[*Errors](err)
	if !ok || faults.public {
		return err.Error()
	}
	var places []string
	for _, fault := range faults.List {
		places = append(places, fault.Position.String())
	}
	return strings.Join(slices.Compact(places), ", ") + ": not valid; the config is private, so run `readygate validate` as root to see why"
}

func (e *Errors) Error() string {
	var lines []string
	for _, err := range e.List {
		lines = append(lines, err.Error())
	}
	if e.More > 0 {
		lines = append(lines, fmt.Sprintf("and %d more errors", e.More))
	}
	return strings.Join(lines, "\n")
}

// fail reports a fault at a line of the file being read.
func (d *decoder) fail(line int, format string, args ...any) {
	d.failures++
	fault := Error{Position: d.position(line), Subject: d.subject, Message: fmt.Sprintf(format, args...)}
	switch {
	case d.gaveUp:
	case slices.ContainsFunc(d.faults.List, func(e Error) bool { return e.Position == fault.Position && e.Message == fault.Message }):
		// A fault in an anchored value is met once for each alias.
	case d.full():
		d.faults.More++
	default:
		d.faults.List = append(d.faults.List, fault)
	}
}

// failIf reports err, if any, as a fault in the value of key.
func (d *decoder) failIf(line int, key string, err error) {
	if errors.Is(err, errReported) {
		d.failures++
	} else if err != nil {
		d.fail(line, "%s: %v", key, err)
	}
}

// giveUp reports a config that is too large to read to its end. No error follows, since the rest is missing.
func (d *decoder) giveUp(line int, format string, args ...any) {
	d.fail(line, format, args...)
	d.gaveUp = true
}

// full reports that further errors are only counted, so that their advice is not worth working out.
func (d *decoder) full() bool { return len(d.faults.List) >= maxErrors }

// err returns the errors so far, if any.
func (d *decoder) err() error {
	if d.failures == 0 {
		return nil
	}
	order := func(e Error) int {
		return slices.IndexFunc(d.sources.Files, func(f File) bool { return f.Name == e.Position.File })
	}
	slices.SortStableFunc(d.faults.List, func(a, b Error) int { return cmp.Or(order(a)-order(b), a.Position.Line-b.Position.Line) })
	for i, fault := range d.faults.List {
		d.faults.List[i].Message = gate.OneLine(d.redact(fault.Message))
	}
	return &d.faults
}

var urlUserinfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s"]*@`) })

// redact removes from text the passwords of URLs and the values of secret variables.
func (d *decoder) redact(text string) string {
	return urlUserinfo().ReplaceAllString(d.vars.secrets.hide(text, true), "://")
}

// suggest ends a message about a word that is not among the valid ones.
func suggest[T ~string](word string, valid []T) string {
	const most = 24
	switch near, ok := option.Nearest(word, valid); {
	case ok:
		return fmt.Sprintf("did you mean %q?", near)
	case len(valid) > most:
		return "want " + gate.Join(valid[:most], ", ") + ", ..."
	}
	last := len(valid) - 1
	return "want " + strings.TrimPrefix(gate.Join(valid[:last], ", ")+" or "+string(valid[last]), " or ")
}
