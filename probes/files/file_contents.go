package files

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
)

const (
	// maxScanSize is the largest file that contains and sha256 read.
	maxScanSize = 1 << 30
	// A file above rescanSize, such as a binary, is read again only when it has changed.
	rescanSize = 1 << 20
	// timestampGrain is the coarsest step of a file system's timestamps. Within
	// it, a file can change and keep its ctime.
	timestampGrain = 2 * time.Second
)

type fileVersion struct {
	path          string
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func (f *File) readsContents() bool { return f.Contains+f.Matches+f.Format+f.SHA256 != "" }

func (f *File) compile(expression string) (err error) {
	if _, err := regexp.Compile(expression); err != nil { // so that the error quotes only what the user wrote
		return fmt.Errorf("matches is not a valid regular expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	f.pattern, err = regexp.Compile("(?m)" + expression)
	return err
}

func checkNotEmpty(ctx context.Context, path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		gate.Doing(ctx, "listing "+path)
		dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err == nil {
			defer dir.Close()
			_, err = dir.Readdirnames(1)
		}
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is an empty directory", path)
		} else if err != nil {
			return Explain(path, err)
		}
		return nil
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is %s, want a file or directory that is not empty", path, TypeOf(info.Mode()))
	case info.Size() > 0:
		return nil
	}
	// Files in /proc have contents but no size.
	if file, _, err := Open(ctx, path); err == nil {
		defer file.Close()
		if n, _ := file.Read(make([]byte, 1)); n > 0 {
			return nil
		}
	}
	return fmt.Errorf("%s is empty", path)
}

func (r *fileRun) checkContents(ctx context.Context, path string) error {
	file, info, err := Open(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > maxScanSize {
		return tooLarge(path, maxScanSize)
	}
	st := info.Sys().(*syscall.Stat_t)
	version := fileVersion{path, st.Dev, st.Ino, st.Size, st.Ctim}
	settled := time.Since(time.Unix(st.Ctim.Unix())) > timestampGrain

	fault, known := r.File.scanned[version]
	if !known {
		if fault, err = r.scan(ctx, file); err != nil {
			return err
		}
	}
	if settled && info.Size() > rescanSize {
		r.scanned[version] = fault
	}
	return fault
}

// scan reads a file once. Its fault leaves out the digest that it found, from which a short secret could be guessed.
func (f *File) scan(ctx context.Context, file *os.File) (fault, err error) {
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends the reading
	rest, hash := &io.LimitedReader{R: file, N: maxScanSize + 1}, sha256.New()
	if f.SHA256 == "" {
		err = Search(rest, f.Contains)
	} else if err = Search(io.TeeReader(rest, hash), f.Contains); err == nil {
		_, err = io.Copy(hash, rest)
	}
	switch size := Size(uint64(maxScanSize + 1 - rest.N)); {
	case rest.N == 0:
		return nil, tooLarge(file.Name(), maxScanSize)
	case errors.Is(err, os.ErrClosed):
		return nil, fmt.Errorf("ran out of time after reading %s of %s", size, file.Name())
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s (%s) does not contain %s", file.Name(), size, option.Quote(f.Contains)), nil
	case err != nil:
		return nil, Explain(file.Name(), err)
	case f.SHA256 != "" && f.SHA256 != hex.EncodeToString(hash.Sum(nil)):
		return fmt.Errorf("%s (%s) does not have the SHA-256 digest %s", file.Name(), size, f.SHA256), nil
	}
	return nil, nil
}

// Search reads r, in bounded memory, until it has seen text. If r ends first, it returns io.EOF.
func Search(r io.Reader, text string) (err error) {
	buffer := make([]byte, len(text)+32<<10)
	for end := 0; !bytes.Contains(buffer[:end], []byte(text)); {
		if err != nil {
			return err
		}
		kept := copy(buffer, buffer[max(0, end-len(text)):end]) // the text may span two reads
		end, err = r.Read(buffer[kept:])
		end += kept
	}
	return nil
}
