// Package glob matches paths the way a shell does, within limits, and without
// taking a directory that it cannot read for an empty one.
package glob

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
)

const (
	// MaxMatches is the most paths that a glob may match.
	MaxMatches = 10_000
	// maxEntries is the most directory entries that one expansion looks at.
	maxEntries = 1_000_000
)

// Is reports whether s has a wildcard.
func Is(s string) bool { return strings.ContainsAny(s, "*?[") }

// Validate refuses a pattern that is malformed or would not mean what it seems to.
func Validate(pattern string) error {
	for part := range strings.SplitSeq(pattern, "/") {
		if part == "**" {
			return errors.New("** is not supported: write one * for each directory level")
		}
		if _, err := path.Match(goSyntax(part), ""); Is(part) && err != nil {
			return fmt.Errorf(`%q is not a valid glob: write \[ for a literal [`, part)
		}
	}
	return nil
}

// Match reports whether a file name fits one element of a glob. As in a shell,
// a wildcard does not match a leading dot, which keeps temporary files out. A
// name always fits itself.
func Match(pattern, name string) bool {
	if pattern == name {
		return true
	}
	if strings.HasPrefix(name, ".") && !strings.HasPrefix(pattern, ".") {
		return false
	}
	ok, _ := path.Match(goSyntax(pattern), name)
	return ok
}

func goSyntax(pattern string) string { return strings.ReplaceAll(pattern, "[!", "[^") }

// missing reports whether err proves that a path does not exist.
func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Expand returns the sorted paths that an absolute pattern matches. Dangling
// symlinks are among them.
func Expand(ctx context.Context, pattern string) ([]string, error) {
	found, budget := []string{""}, maxEntries
	for part := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
		var next []string
		for _, dir := range found {
			names, err := step(ctx, dir+"/", part, &budget)
			if err != nil && !missing(err) {
				return nil, err
			}
			for _, name := range names {
				next = append(next, dir+"/"+name)
			}
			if len(next) > MaxMatches {
				return nil, errTooMany()
			}
		}
		found = next
	}
	slices.Sort(found)
	return found, nil
}

func step(ctx context.Context, dir, part string, budget *int) ([]string, error) {
	if Is(part) {
		return list(ctx, dir, part, budget)
	}
	if _, err := os.Lstat(dir + part); err != nil {
		return nil, err
	}
	return []string{part}, nil
}

// Names returns the names in dir that fit one element of a glob.
func Names(ctx context.Context, dir, pattern string) ([]string, error) {
	budget := maxEntries
	return list(ctx, dir, pattern, &budget)
}

func list(ctx context.Context, dir, pattern string, budget *int) ([]string, error) {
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
		for _, name := range names {
			if Match(pattern, name) {
				matches = append(matches, name)
			}
		}
		if len(matches) > MaxMatches {
			return nil, errTooMany()
		}
	}
	return nil, fmt.Errorf("ran out of time listing %s", dir)
}

func errTooMany() error { return fmt.Errorf("it matches more than %d paths, the limit", MaxMatches) }
