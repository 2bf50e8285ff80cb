package probes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/textfile"
	"readygate/probes/internal/safefile"
)

const (
	// maxScanSize is the largest file that contains and sha256 read.
	maxScanSize = 1 << 30
	// maxMatchSize is the largest that matches reads, since nothing can interrupt a search.
	maxMatchSize = 1 << 20
	// A file above rescanSize, such as a binary, is read again only when it has changed.
	rescanSize = 1 << 20
	// timestampGrain is the coarsest step of a file system's timestamps. Within
	// it, a file can change and keep its ctime.
	timestampGrain = 2 * time.Second
)

type fileVersion struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

type scanResult struct {
	version fileVersion
	fault   error
}

func (f *File) readsContents() bool { return f.Contains+f.Matches+f.Format+f.SHA256 != "" }

func (f *File) compile(expression string) (err error) {
	if _, err := regexp.Compile(expression); err != nil { // so that the error quotes only what the user wrote
		return fmt.Errorf("matches is not a valid regular expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	f.pattern, err = regexp.Compile("(?m)" + expression)
	return err
}

func (f *File) checkMatches(ctx context.Context, path string) error {
	if f.pattern == nil {
		return nil
	}
	raw, err := safefile.Read(ctx, path, maxMatchSize)
	if err != nil {
		return err
	}
	if !f.pattern.MatchString(strings.ReplaceAll(textfile.Decode(raw), "\r\n", "\n")) {
		return fmt.Errorf("%s (%s) does not match %s", path, safefile.Size(uint64(len(raw))), option.Quote(f.Matches))
	}
	return nil
}

func checkNotEmpty(ctx context.Context, path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		gate.Doing(ctx, "listing "+path)
		dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return safefile.Explain(path, err)
		}
		defer dir.Close()
		if _, err := dir.Readdirnames(1); errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is an empty directory", path)
		} else if err != nil {
			return safefile.Explain(path, err)
		}
		return nil
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is %s, want a file or directory that is not empty", path, safefile.TypeOf(info.Mode()))
	case info.Size() > 0:
		return nil
	}
	// Files in /proc have contents but no size.
	if file, _, err := safefile.Open(ctx, path); err == nil {
		defer file.Close()
		if n, _ := file.Read(make([]byte, 1)); n > 0 {
			return nil
		}
	}
	return fmt.Errorf("%s is empty", path)
}

func (r *fileRun) checkContents(ctx context.Context, path string) error {
	if r.Contains+r.SHA256 == "" {
		return nil
	}
	file, info, err := safefile.Open(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > maxScanSize {
		return safefile.TooLarge(path, maxScanSize)
	}
	st := info.Sys().(*syscall.Stat_t)
	version := fileVersion{st.Dev, st.Ino, st.Size, st.Ctim}
	settled := time.Since(time.Unix(st.Ctim.Unix())) > timestampGrain

	result := r.File.scanned[path]
	if result.version != version {
		found, err := scan(ctx, file, []byte(r.Contains), r.SHA256 != "")
		if err != nil {
			return err
		}
		result = scanResult{version, r.judge(path, found)}
	}
	if settled && info.Size() > rescanSize {
		r.scanned[path] = result
	}
	return result.fault
}

type contents struct {
	size    uint64
	hasText bool
	digest  string
}

// judge leaves out the digest that it found, from which a short secret could be guessed.
func (f *File) judge(path string, found contents) error {
	switch {
	case !found.hasText:
		return fmt.Errorf("%s (%s) does not contain %s", path, safefile.Size(found.size), option.Quote(f.Contains))
	case found.digest != f.SHA256:
		return fmt.Errorf("%s (%s) does not have the SHA-256 digest %s", path, safefile.Size(found.size), f.SHA256)
	}
	return nil
}

// scan reads a file once, in bounded memory.
func scan(ctx context.Context, file *os.File, text []byte, wantDigest bool) (contents, error) {
	found, hash := contents{hasText: len(text) == 0}, sha256.New()
	buffer, kept := make([]byte, len(text)+32<<10), 0
	for wantDigest || !found.hasText {
		n, err := file.Read(buffer[kept:])
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return found, safefile.Explain(file.Name(), err)
		}
		if found.size += uint64(n); found.size > maxScanSize {
			return found, safefile.TooLarge(file.Name(), maxScanSize)
		}
		if ctx.Err() != nil {
			return found, fmt.Errorf("ran out of time after reading %s of %s", safefile.Size(found.size), file.Name())
		}
		if wantDigest {
			hash.Write(buffer[kept : kept+n])
		}
		window := buffer[:kept+n]
		found.hasText = found.hasText || bytes.Contains(window, text)
		kept = copy(buffer, window[max(0, len(window)-len(text)):]) // the text may span two reads
	}
	if wantDigest {
		found.digest = hex.EncodeToString(hash.Sum(nil))
	}
	return found, nil
}
