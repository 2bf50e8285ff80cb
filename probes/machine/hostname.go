package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/files"
)

// Hostname passes when the host's whole name matches a pattern, in any letter case.
type Hostname struct {
	Matches string `key:"matches" required:"master-*" doc:"A name, a glob such as master-*, or a regular expression such as master-[0-9]+."`

	regexp *regexp.Regexp // nil for a glob
}

// Validate decides between a glob and a regular expression by the characters
// that only one of them could use in a host's name.
func (h *Hostname) Validate() (err error) {
	pattern := h.Matches
	before, _, dotStar := strings.Cut(pattern, ".*")
	// No label of a name is empty or ends in a hyphen.
	onlyRegexp := dotStar && (before == "" || strings.HasSuffix(before, "-"))
	switch {
	case strings.Contains(pattern, "{") && strings.Contains(pattern, ",") && !regexp.MustCompile(`\{\d+,\d*\}`).MatchString(pattern),
		strings.Contains(pattern, "-{"), strings.Contains(pattern, ".."):
		return option.Errorf("matches", "%s looks like a shell's braces: write (a|b) or [0-2]", option.Quote(pattern))
	case onlyRegexp || strings.ContainsAny(pattern, `^$+()|{}\`):
		_, alone := regexp.Compile(pattern) // "a)|(b" is valid only between the parentheses
		h.regexp, err = regexp.Compile("(?i)^(?:" + pattern + ")$")
		if err = cmp.Or(alone, err); err != nil {
			return option.Errorf("matches", "%s is not a valid regular expression: %w", option.Quote(pattern), err)
		}
	case dotStar:
		return option.Errorf("matches", "%s could be a glob or a regular expression: write %s for the glob or ^%s for the other",
			option.Quote(pattern), strings.ReplaceAll(pattern, ".*", "[.]*"), pattern)
	case strings.ContainsAny(pattern, " ,/"):
		return option.Errorf("matches", "%s can match no host's name: write (a|b) for several", option.Quote(pattern))
	default:
		if err := files.ValidateGlob(pattern); err != nil {
			return option.Errorf("matches", "%w", err)
		}
	}
	return nil
}

// Describe implements gate.Describer.
func (*Hostname) Describe() gate.Traits { return gate.Traits{Hints: gate.Hints{Hostname: true}} }

// Check implements gate.Probe.
func (h *Hostname) Check(context.Context) error {
	name, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("cannot read the hostname: %w", err)
	}
	if h.matches(name) {
		return nil
	}
	want := h.Matches
	if h.regexp != nil {
		want = "a match of the regular expression " + want
	} else if files.IsGlob(want) {
		want = "a match of the glob " + want
	}
	if short, _, _ := strings.Cut(name, "."); h.matches(short) {
		want += " (the whole name must match, with its domain)"
	}
	return fmt.Errorf("the hostname is %q, want %s", name, want)
}

func (h *Hostname) matches(name string) bool {
	if h.regexp != nil {
		return h.regexp.MatchString(name)
	}
	return files.MatchName(strings.ToLower(h.Matches), strings.ToLower(name))
}
