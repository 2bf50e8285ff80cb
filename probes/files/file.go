// Package files has the file check, and what every check needs in order to look at files: a careful
// read, globs, accounts, and whether a user could read or write a path.
package files

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// File passes when a path, or every match of a glob, is as asked.
type File struct {
	Path         option.Path  `key:"path" required:"/run/done" doc:"The path, or a glob. With no other option it only has to exist."`
	AtLeast      int          `key:"at_least" doc:"How many paths the glob must match. The default is 1."`
	Owner        string       `key:"owner" doc:"The user, or user:group, that must own it, by name or number."`
	Group        string       `key:"group" doc:"The group that must own it, by name or number."`
	Mode         *option.Mode `key:"mode" doc:"Its exact mode, in octal."`
	MaxMode      *option.Mode `key:"max_mode" doc:"The permission bits that it may have at most, in octal."`
	ReadableBy   string       `key:"readable_by" doc:"A user, or user:group, who must be able to read it."`
	WritableBy   string       `key:"writable_by" doc:"A user, or user:group, who must be able to write it."`
	Creatable    bool         `key:"creatable" needs:"writable_by" doc:"It need not exist, if the user in writable_by can create it."`
	NotEmpty     bool         `key:"not_empty" doc:"A file must hold a byte, and a directory an entry."`
	Contains     string       `key:"contains" doc:"Text that it must contain."`
	Matches      string       `key:"matches" doc:"A regular expression that its contents must match; ^ and $ match at each line."`
	Format       string       `key:"format" doc:"What its contents must parse as." enum:"certificates,only-certificates,one-certificate,public-keys,crl,yaml,json-lines,tokens"`
	SHA256       string       `key:"sha256" doc:"Its SHA-256 digest, in hex."`
	Type         string       `key:"type" doc:"What it must be." enum:"file,directory,socket,symlink,fifo,device"`
	Absent       bool         `key:"absent" doc:"It must not exist."`
	FailIfExists option.Path  `key:"fail_if_exists" doc:"A failure marker, or a glob of them, that ends a wait at once."`
	Repair       bool         `key:"repair" doc:"Let the daemon set the wanted owner, group and mode."`

	pem     PEMChecker
	pattern *regexp.Regexp
	scanned map[fileVersion]error // the verdicts on large files
}

// A PEMChecker judges the formats that hold certificates and keys.
type PEMChecker func(ctx context.Context, format, path string, data []byte) error

// New returns a File with its defaults set.
func New(pem PEMChecker) *File { return &File{AtLeast: 1, pem: pem} }

// Validate implements option.Validator.
func (f *File) Validate() error {
	f.SHA256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(f.SHA256)), "sha256:")
	return cmp.Or(
		validateOption("path", string(f.Path), ValidateGlob),
		validateOption("fail_if_exists", string(f.FailIfExists), ValidateGlob),
		validateOption("owner", f.Owner, validateOwner),
		validateOption("group", f.Group, validateName),
		validateOption("matches", f.Matches, f.compile),
		validateOption("sha256", f.SHA256, validateDigest),
		ValidateUser("readable_by", f.ReadableBy),
		ValidateUser("writable_by", f.WritableBy),
		f.validateCombination(),
	)
}

// validateOption reports a fault in an option's value, unless it is unset.
func validateOption(key, value string, validate func(string) error) error {
	if value == "" {
		return nil
	}
	if err := validate(value); err != nil {
		return option.Errorf(key, "%w", err)
	}
	return nil
}

func validateDigest(digest string) error {
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != 32 {
		return fmt.Errorf("%s is not a SHA-256 digest: want 64 hex digits", option.Quote(digest))
	}
	return nil
}

func (f *File) validateCombination() error {
	setsPermissions := f.Owner != "" || f.Group != "" || f.Mode != nil || f.MaxMode != nil
	switch {
	case f.AtLeast < 1 || f.AtLeast > MaxMatches:
		return option.Errorf("at_least", "at_least is %d, want 1 to %d", f.AtLeast, MaxMatches)
	case f.AtLeast > 1 && !IsGlob(string(f.Path)):
		return option.Errorf("at_least", "at_least needs a glob, but %s has no wildcard", f.Path)
	case f.Group != "" && strings.Contains(f.Owner, ":"):
		return option.Errorf("group", "owner %s already names the group", option.Quote(f.Owner))
	case f.Mode != nil && f.MaxMode != nil && *f.Mode&^*f.MaxMode != 0:
		return option.Errorf("mode", "mode %s can never be within max_mode %s", f.Mode, f.MaxMode)
	case f.Absent && (setsPermissions || f.readsContents() || f.NotEmpty || f.ReadableBy+f.WritableBy != "" || f.Type != "" || f.AtLeast > 1):
		return option.Errorf("absent", "absent cannot go with options that describe the file")
	case f.readsContents() && f.Type != "" && f.Type != "file" && f.Type != "symlink":
		return option.Errorf("type", "contains, matches, format and sha256 need a regular file, not a %s", f.Type)
	case f.Repair && !setsPermissions:
		return option.Errorf("repair", "repair needs something to set: owner, group, mode or max_mode")
	case f.Repair && f.Type != "" && f.Type != "file" && f.Type != "directory":
		return option.Errorf("repair", "repair changes only regular files and directories, not a %s", f.Type)
	case f.FailIfExists == f.Path && !f.Absent:
		return option.Errorf("fail_if_exists", "fail_if_exists is the path itself, so the check could never pass")
	}
	return nil
}

// Describe implements gate.Describer.
func (f *File) Describe() gate.Traits {
	paths := option.Given(f.Path, f.FailIfExists)
	if f.NotEmpty && f.Type != "file" {
		paths = append(paths, string(f.Path)+"/*", string(f.Path)+"/.*")
	}
	accounts := f.Owner + f.Group + f.ReadableBy + f.WritableBy
	traits := gate.Traits{Hints: Hints(paths, accounts)}
	if !f.Absent && !f.Creatable {
		traits.Scope = gate.Scope{Files: option.Given(f.Path), ForService: accounts != "", Repairs: f.Repair}
	}
	if f.readsContents() { // so that a file that is being written is not read again at every write
		traits.Pace.Floor = 50 * time.Millisecond
	}
	return traits
}

// Close leaves the files to other checks' repairs.
func (f *File) Close() error {
	claims.Delete(f)
	return nil
}

// Check implements gate.Probe.
func (f *File) Check(ctx context.Context) error { return f.CheckAndRepair(ctx, nil) }

// CheckAndRepair implements gate.Repairer.
func (f *File) CheckAndRepair(ctx context.Context, report func(change string)) error {
	err := f.checkPath(ctx, report)
	if f.FailIfExists == "" {
		return err
	}
	// The marker last: a provisioner may write it and then its "done" file.
	markers, lookErr := glob(ctx, string(f.FailIfExists))
	if len(markers) > 0 {
		return gate.Final(fmt.Errorf("the failure marker %s exists", nameOf(string(f.FailIfExists), markers[0])))
	}
	return cmp.Or(lookErr, err)
}

func (f *File) checkPath(ctx context.Context, report func(change string)) error {
	pattern := string(f.Path)
	if f.Creatable || !f.Absent && !IsGlob(pattern) {
		return f.checkAll(ctx, []string{pattern}, report)
	}
	paths, err := glob(ctx, pattern)
	switch {
	case err != nil:
		return err
	case f.Absent && len(paths) > 0:
		return fmt.Errorf("%s exists, want it absent", nameOf(pattern, paths[0]))
	case f.Absent:
		return nil
	}
	switch err := f.checkAll(ctx, paths, report); { // repairs need not wait for the other matches
	case len(paths) >= f.AtLeast:
		return err
	case len(paths) == 0:
		return fmt.Errorf("%s matches nothing, want at least %d", pattern, f.AtLeast)
	case len(paths) == 1:
		return fmt.Errorf("%s matches only %s, want at least %d", pattern, nameOf(pattern, paths[0]), f.AtLeast)
	}
	return fmt.Errorf("%s matches %d paths, want at least %d", pattern, len(paths), f.AtLeast)
}

func (f *File) checkAll(ctx context.Context, paths []string, report func(string)) error {
	run := fileRun{File: f, report: report, paths: paths, scanned: map[fileVersion]error{}}
	defer func() { f.scanned = run.scanned }()
	if IsGlob(string(f.Path)) { // so that a run that hangs does not name a match
		gate.Doing(ctx, "looking at the matches of "+string(f.Path))
		ctx = quiet{ctx}
	}
	run.lookUp = sync.OnceValue(func() error { return run.lookUpAccounts(ctx) })
	var first error
	failed := 0
	for i, path := range paths {
		if i > 0 && ctx.Err() != nil {
			return fmt.Errorf("ran out of time after %d of the %d matches of %s", i, len(paths), f.Path)
		}
		if err := run.check(ctx, path); err != nil {
			if failed++; first == nil {
				first = explained{gate.OneLine(err.Error()), err} // whatever the name that a glob matched
				if isHidden(string(f.Path), path) {
					first = fmt.Errorf("a match of %s fails: %s", f.Path, gate.Secret(first.Error()))
				}
			}
		}
	}
	if failed > 1 {
		return fmt.Errorf("%w (%d of %d matches fail)", first, failed, len(paths))
	}
	return first
}

// A quiet context ends with its parent, but keeps gate.Doing from it.
type quiet struct{ context.Context }

func (quiet) Value(any) any { return nil }
