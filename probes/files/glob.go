package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"readygate/gate"
)

const (
	// MaxMatches is the most paths that a glob may match.
	MaxMatches = 10_000
	// maxEntries is the most directory entries that one expansion looks at.
	maxEntries = 1_000_000
)

// IsGlob reports whether s has a wildcard.
func IsGlob(s string) bool { return strings.ContainsAny(s, "*?[") }

// ValidateGlob refuses a pattern that is malformed or would not mean what it seems to.
func ValidateGlob(pattern string) error {
	for part := range strings.SplitSeq(pattern, "/") {
		if part == "**" {
			return errors.New("** is not supported: write one * for each directory level")
		}
		if _, err := path.Match(goSyntax(part), ""); IsGlob(part) && err != nil {
			return fmt.Errorf(`%q is not a valid glob: write \[ for a literal [`, part)
		}
	}
	return nil
}

// MatchName reports whether a file name fits one element of a glob. As in a shell,
// a wildcard does not match a leading dot, which keeps temporary files out. A
// name always fits itself.
func MatchName(pattern, name string) bool {
	if pattern == name {
		return true
	}
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(pattern, ".") {
		return false
	}
	ok, _ := path.Match(goSyntax(pattern), name)
	return ok
}

// Match reports whether a path fits a glob, as the file check reads it.
func Match(pattern, path string) bool {
	return slices.EqualFunc(strings.Split(pattern, "/"), strings.Split(path, "/"), MatchName)
}

// isHidden reports whether it took a directory that is private to find match by pattern.
func isHidden(pattern, match string) bool {
	for ; IsGlob(pattern); pattern, match = path.Dir(pattern), path.Dir(match) {
		if isPrivate(path.Dir(match)) {
			return true
		}
	}
	return false
}

// hide marks text about a match as a secret, if ordinary users could not have found that match.
func hide(pattern, match, text string) string {
	if isHidden(pattern, match) {
		return gate.Secret(text)
	}
	return text
}

func nameOf(pattern, match string) string { return hide(pattern, match, gate.OneLine(match)) }

func goSyntax(pattern string) string { return strings.ReplaceAll(pattern, "[!", "[^") }

// glob returns the sorted paths that an absolute path or pattern names now. Dangling
// symlinks are among them.
func glob(ctx context.Context, pattern string) ([]string, error) {
	gate.Doing(ctx, "looking up "+pattern)
	found, budget := []string{""}, maxEntries
	for part := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
		var next []string
		for _, dir := range found {
			names, err := list(ctx, dir+"/", part, &budget)
			for _, name := range names {
				next = append(next, dir+"/"+name)
			}
			if len(next) > MaxMatches {
				err = errTooMany
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
				return nil, fmt.Errorf("cannot tell whether %s exists: %s", pattern, gate.OneLine(err.Error()))
			}
		}
		found = next
	}
	slices.Sort(found)
	return found, nil
}

// GlobNames returns the names in dir that fit one element of a glob.
func GlobNames(ctx context.Context, dir, pattern string) ([]string, error) {
	return list(ctx, dir, pattern, new(maxEntries))
}

func list(ctx context.Context, dir, pattern string, budget *int) ([]string, error) {
	if !IsGlob(pattern) { // a directory need not be readable for this
		if _, err := os.Lstat(dir + "/" + pattern); err != nil {
			return nil, err
		}
		return []string{pattern}, nil
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var matches []string
	for ctx.Err() == nil {
		names, err := f.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return matches, nil
		} else if err != nil {
			return nil, err
		}
		if *budget -= len(names); *budget < 0 {
			return nil, fmt.Errorf("its directories have more than %d entries, the limit", maxEntries)
		}
		matches = append(matches, slices.DeleteFunc(names, func(name string) bool { return !MatchName(pattern, name) })...)
		if len(matches) > MaxMatches {
			return nil, errTooMany
		}
	}
	return nil, fmt.Errorf("ran out of time listing %s", dir)
}

var errTooMany = fmt.Errorf("it matches more than %d paths, the limit", MaxMatches)
