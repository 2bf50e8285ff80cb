package probes

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/internal/account"
	"readygate/probes/internal/glob"
	"readygate/probes/internal/repair"
)

// File passes when a path, or every match of a glob, is as asked.
type File struct {
	Path         option.Path  `key:"path" doc:"The path, or a glob. With no other option it only has to exist."`
	AtLeast      int          `key:"at_least" doc:"How many paths the glob must match. The default is 1."`
	Owner        string       `key:"owner" doc:"The user, or user:group, that must own it, by name or number."`
	Group        string       `key:"group" doc:"The group that must own it, by name or number."`
	Mode         *option.Mode `key:"mode" doc:"Its exact mode, in octal."`
	MaxMode      *option.Mode `key:"max_mode" doc:"The permission bits that it may have at most, in octal."`
	ReadableBy   string       `key:"readable_by" doc:"A user, or user:group, who must be able to read it."`
	WritableBy   string       `key:"writable_by" doc:"A user, or user:group, who must be able to write it."`
	NotEmpty     bool         `key:"not_empty" doc:"A file must hold a byte, and a directory an entry."`
	Contains     string       `key:"contains" doc:"Text that it must contain."`
	Matches      string       `key:"matches" doc:"A regular expression that its contents must match; ^ and $ match at each line."`
	Format       string       `key:"format" doc:"What its contents must parse as." enum:"certificates,only-certificates,one-certificate,public-keys,crl,yaml,json-lines,tokens"`
	SHA256       string       `key:"sha256" doc:"Its SHA-256 digest, in hex."`
	Type         string       `key:"type" doc:"What it must be." enum:"file,directory,socket,symlink,fifo,device"`
	Absent       bool         `key:"absent" doc:"It must not exist."`
	FailIfExists option.Path  `key:"fail_if_exists" doc:"A failure marker, or a glob of them, that ends a wait at once."`
	Repair       bool         `key:"repair" doc:"Let the daemon set the wanted owner, group and mode."`

	pattern *regexp.Regexp
	scanned map[string]scanResult // of large files, by path
	claim   repair.Claim
}

// Validate implements option.Spec.
func (f *File) Validate() error {
	if f.Path == "" {
		return option.Errorf("path", "a file check needs a path")
	}
	f.SHA256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(f.SHA256)), "sha256:")
	for _, fault := range []struct {
		key string
		err error
	}{
		{"path", glob.Validate(string(f.Path))},
		{"fail_if_exists", glob.Validate(string(f.FailIfExists))},
		{"owner", unlessEmpty(f.Owner, account.Validate)},
		{"group", unlessEmpty(f.Group, account.ValidateName)},
		{"readable_by", unlessEmpty(f.ReadableBy, account.Validate)},
		{"writable_by", unlessEmpty(f.WritableBy, account.Validate)},
		{"matches", unlessEmpty(f.Matches, f.compile)},
		{"sha256", unlessEmpty(f.SHA256, validateDigest)},
	} {
		if fault.err != nil {
			return option.Errorf(fault.key, "%w", fault.err)
		}
	}
	return f.validateCombination()
}

func unlessEmpty(value string, validate func(string) error) error {
	if value == "" {
		return nil
	}
	return validate(value)
}

func validateDigest(digest string) error {
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != 32 {
		return fmt.Errorf("%s is not a SHA-256 digest: want 64 hex digits", option.Quote(digest))
	}
	return nil
}

func (f *File) validateCombination() error {
	permissions := f.Owner != "" || f.Group != "" || f.Mode != nil || f.MaxMode != nil
	switch {
	case f.AtLeast < 1 || f.AtLeast > glob.MaxMatches:
		return option.Errorf("at_least", "at_least is %d, want 1 to %d", f.AtLeast, glob.MaxMatches)
	case f.AtLeast > 1 && !glob.Is(string(f.Path)):
		return option.Errorf("at_least", "at_least needs a glob, but %s has no wildcard", f.Path)
	case f.Group != "" && strings.Contains(f.Owner, ":"):
		return option.Errorf("group", "owner %s already names the group", option.Quote(f.Owner))
	case f.Mode != nil && f.MaxMode != nil && *f.Mode&^*f.MaxMode != 0:
		return option.Errorf("mode", "mode %s can never be within max_mode %s", f.Mode, f.MaxMode)
	case f.Absent && (permissions || f.readsContents() || f.NotEmpty || f.ReadableBy+f.WritableBy != "" || f.Type != "" || f.AtLeast > 1):
		return option.Errorf("absent", "absent cannot go with options that describe the file")
	case f.readsContents() && f.Type != "" && f.Type != "file" && f.Type != "symlink":
		return option.Errorf("type", "contains, matches, format and sha256 need a regular file, not a %s", f.Type)
	case f.Repair && !permissions:
		return option.Errorf("repair", "repair needs something to set: owner, group, mode or max_mode")
	case f.Repair && f.Type != "" && f.Type != "file" && f.Type != "directory":
		return option.Errorf("repair", "repair changes only regular files and directories, not a %s", f.Type)
	case f.FailIfExists == f.Path && !f.Absent:
		return option.Errorf("fail_if_exists", "fail_if_exists is the path itself, so the check could never pass")
	}
	return nil
}

func (f *File) namesAccount() bool { return f.Owner+f.Group+f.ReadableBy+f.WritableBy != "" }

func (f *File) scope() Scope {
	if f.Absent {
		return Scope{}
	}
	return Scope{Files: given(f.Path), ForService: f.namesAccount(), Repairs: f.Repair}
}

// Hints implements gate.Hinter.
func (f *File) Hints() gate.Hints {
	paths := []string{string(f.Path)}
	if f.FailIfExists != "" {
		paths = append(paths, string(f.FailIfExists))
	}
	if f.NotEmpty && f.Type != "file" {
		paths = append(paths, string(f.Path)+"/*", string(f.Path)+"/.*")
	}
	if f.namesAccount() {
		paths = append(paths, account.Files()...)
	}
	return gate.Hints{Paths: paths}
}

// Pace keeps a file that is being written from being read again at every write.
func (f *File) Pace() gate.Pace {
	if f.readsContents() {
		return gate.Pace{Floor: 50 * time.Millisecond}
	}
	return gate.Pace{}
}

// Close leaves the files to other checks' repairs.
func (f *File) Close() error {
	f.claim.Drop()
	return nil
}

// Check implements gate.Probe.
func (f *File) Check(ctx context.Context) error { return f.CheckAndRepair(ctx, nil) }

// CheckAndRepair implements gate.Repairer.
func (f *File) CheckAndRepair(ctx context.Context, report func(change string)) error {
	err := f.checkPath(ctx, report)
	// The marker last: a provisioner may write it and then its "done" file.
	if f.FailIfExists != "" {
		markers, lookErr := existing(ctx, string(f.FailIfExists))
		if len(markers) > 0 {
			return gate.Final(fmt.Errorf("the failure marker %s exists", gate.OneLine(markers[0])))
		}
		return cmp.Or(lookErr, err)
	}
	return err
}

func (f *File) checkPath(ctx context.Context, report func(change string)) error {
	pattern := string(f.Path)
	if !f.Absent && !glob.Is(pattern) {
		return f.checkAll(ctx, []string{pattern}, report)
	}
	paths, err := existing(ctx, pattern)
	switch {
	case err != nil:
		return err
	case f.Absent && len(paths) > 0:
		return fmt.Errorf("%s exists, want it absent", gate.OneLine(paths[0]))
	case f.Absent:
		return nil
	}
	err = f.checkAll(ctx, paths, report) // repairs need not wait for the other matches
	if len(paths) < f.AtLeast {
		return fmt.Errorf("%s matches %s, want at least %d", pattern, countPaths(paths), f.AtLeast)
	}
	return err
}

func countPaths(paths []string) string {
	switch len(paths) {
	case 0:
		return "nothing"
	case 1:
		return "only " + gate.OneLine(paths[0])
	}
	return fmt.Sprintf("%d paths", len(paths))
}

// existing returns the paths that a path or glob names now.
func existing(ctx context.Context, pattern string) ([]string, error) {
	gate.Doing(ctx, "looking up "+pattern)
	paths, err := glob.Expand(ctx, pattern)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether %s exists: %s", pattern, gate.OneLine(err.Error()))
	}
	return paths, nil
}

func (f *File) checkAll(ctx context.Context, paths []string, report func(string)) error {
	run := fileRun{File: f, report: report, paths: paths, scanned: map[string]scanResult{}}
	defer func() { f.scanned = run.scanned }()
	var first error
	failed := 0
	for i, path := range paths {
		if i > 0 && ctx.Err() != nil {
			return fmt.Errorf("ran out of time after %d of the %d matches of %s", i, len(paths), f.Path)
		}
		if err := run.check(ctx, path); err != nil {
			if failed++; first == nil {
				first = err
			}
		}
	}
	switch failed {
	case 0:
		return nil
	case 1:
		return flatError{first}
	}
	return fmt.Errorf("%w (%d of %d matches fail)", flatError{first}, failed, len(paths))
}

// A flatError is one line, whatever the names that a glob matched.
type flatError struct{ error }

func (e flatError) Error() string { return gate.OneLine(e.error.Error()) }
func (e flatError) Unwrap() error { return e.error }
