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

// A collector gathers a bounded number of errors.
type collector struct {
	Errors
	count int // every report, so that a step can tell whether it added one
	ranks map[string]int
}

// rank places a file's errors after those of the files ranked before it.
func (c *collector) rank(file string) {
	if c.ranks == nil {
		c.ranks = map[string]int{}
	}
	c.ranks[file] = len(c.ranks)
}

func (c *collector) full() bool { return len(c.List) >= maxErrors }

func (c *collector) add(err Error) {
	c.count++
	switch {
	case slices.ContainsFunc(c.List, func(e Error) bool { return e.Position == err.Position && e.Message == err.Message }):
		// A fault in an anchored value is met once for each alias.
	case c.full():
		c.More++
	default:
		c.List = append(c.List, err)
	}
}

// err returns the errors so far, if any.
func (d *decoder) err() error {
	c := &d.errs
	if c.count == 0 {
		return nil
	}
	slices.SortStableFunc(c.List, func(a, b Error) int {
		return cmp.Or(c.ranks[a.Position.File]-c.ranks[b.Position.File], a.Position.Line-b.Position.Line)
	})
	for i := range c.List {
		c.List[i].Message = gate.OneLine(d.redact(c.List[i].Message))
	}
	return &c.Errors
}

var urlUserinfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s"]*@`) })

// redact removes from text the passwords of URLs and the values of secret variables.
func (d *decoder) redact(text string) string {
	text = d.vars.hideSecrets(text)
	if strings.Contains(text, "@") {
		text = urlUserinfo().ReplaceAllString(text, "://")
	}
	return text
}

// suggest ends a message about a word that is not among the valid ones.
func suggest(word string, valid []string) string {
	if near, ok := option.Nearest(word, valid); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "want " + alternatives(valid)
}

func alternatives(words []string) string {
	const most = 24
	switch {
	case len(words) > most:
		return strings.Join(words[:most], ", ") + ", ..."
	case len(words) > 1:
		return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
	}
	return strings.Join(words, "")
}
