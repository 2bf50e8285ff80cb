package files

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"readygate/gate"
)

const (
	read   = 4
	write  = 2
	search = 1
	// maxSymlinks is the kernel's own limit for one lookup.
	maxSymlinks = 40
)

// Readable returns nil if u can open the absolute path for reading, or can list
// and enter it if it is a directory.
func Readable(ctx context.Context, path string, u User) error {
	return check(ctx, path, u, read, "readable")
}

// CheckReadable is the option readable_by, which may be unset, of a kind that reads several files.
func CheckReadable(ctx context.Context, paths []string, readableBy string) error {
	if readableBy == "" {
		return nil
	}
	reader, err := Credentials(ctx, readableBy)
	if err != nil {
		return fmt.Errorf("%s is not readable by %s: %w", paths[0], readableBy, err)
	}
	for _, path := range paths {
		if err := Readable(ctx, path, reader); err != nil {
			return err
		}
	}
	return nil
}

// isPrivate reports whether path is there, and kept from ordinary users.
func isPrivate(path string) bool {
	reason, _ := obstacle(path, User{UID: -1}, read)
	return reason != ""
}

// Told returns text that was read from path, marked as a secret if that is private.
func Told(text, path string) string {
	if isPrivate(path) {
		return gate.Secret(text)
	}
	return text
}

// Nearest returns path or, if nothing is there, the nearest of its parents that exists.
func Nearest(path string) string {
	for _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist); _, err = os.Lstat(path) {
		path = filepath.Dir(path)
	}
	return path
}

// Within reports whether the clean path is dir, or below it.
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// Writable returns nil if u can open the absolute path for writing, or can make
// files in it if it is a directory.
func Writable(ctx context.Context, path string, u User) error {
	if err := check(ctx, path, u, write, "writable"); err != nil {
		return err
	}
	// Only the kernel knows of a read-only disk or an immutable file, and they stop every user.
	switch err := unix.Access(path, unix.W_OK); {
	case errors.Is(err, unix.EROFS):
		return fmt.Errorf("%s is not writable by %s: its file system is read-only", path, u.Name)
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%s is not writable by %s: it is immutable", path, u.Name)
	}
	return nil
}

func check(ctx context.Context, path string, u User, want uint16, able string) error {
	gate.Doing(ctx, "looking up "+path)
	reason, err := obstacle(path, u, want)
	if err != nil {
		return Explain(path, err)
	}
	if link, _ := os.Lstat(path); reason != "" && link != nil && link.Mode().Type() == fs.ModeSymlink {
		reason = Told(reason, filepath.Dir(path)) // it names the target
	}
	if reason != "" {
		return gate.Try(fmt.Errorf("%s is not %s by %s: %s", path, able, u.Name, reason), remedy(path, u, want)...)
	}
	return nil
}

// remedy returns the command that lets u at a regular file and takes it from no one, if there is one.
func remedy(path string, u User, want uint16) []string {
	if reason, err := obstacle(filepath.Dir(path), u, search); reason != "" && u.passesThrough(filepath.Dir(path)) || err != nil {
		return nil
	}
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	switch file := permissionsOf(info); {
	case file.UID == u.UID:
		return []string{"chmod", map[uint16]string{read: "u+r", write: "u+w"}[want], path}
	case file.UID == 0 && uint16(file.Mode)>>6&want != 0:
		return []string{"chown", u.Name, path}
	}
	return nil
}

// obstacle resolves path one name at a time, and describes the first thing that stops u.
func obstacle(path string, u User, want uint16) (string, error) {
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		name := rest[0]
		if rest = rest[1:]; name == "" {
			continue
		}
		dir, err := load(at)
		if err != nil {
			return "", err
		}
		if u.passesThrough(at) && !dir.allows(u, search) {
			return fmt.Sprintf("%s cannot enter %s, which is %s", u.Name, at, dir), nil
		}
		next := filepath.Join(at, name)
		info, err := os.Lstat(next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", unix.ELOOP
		}
		// The kernel guards only a symlink that ends the path.
		if len(rest) == 0 && dir.guardsSymlink(permissionsOf(info).UID, u) {
			return fmt.Sprintf("fs.protected_symlinks forbids following %s, another user's symlink in a sticky directory", next), nil
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}

	file, err := load(at)
	switch {
	case err != nil:
		return "", err
	case file.allows(u, want) && (!file.isDir || file.allows(u, search)):
		return "", nil
	case at != path:
		return fmt.Sprintf("it leads to %s, which is %s", at, file), nil
	}
	return "it is " + file.String(), nil
}

type inode struct {
	permissions
	isDir bool
	acl   []byte // entries of a tag, permissions and an id
}

// The tags of the entries in system.posix_acl_access that the mode does not repeat.
const (
	aclUser        = 0x02
	aclOwningGroup = 0x04
	aclGroup       = 0x08
)

func load(path string) (inode, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return inode{}, err
	}
	const attribute, headerSize = "system.posix_acl_access", 4
	file := inode{permissions: permissionsOf(info), isDir: info.IsDir()}
	if _, err = unix.Lgetxattr(path, attribute, nil); err == nil {
		var size int
		acl := make([]byte, 64<<10) // the largest attribute
		if size, err = unix.Lgetxattr(path, attribute, acl); size > headerSize {
			file.acl = acl[headerSize:size]
		}
	}
	if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.EOPNOTSUPP) {
		return file, fmt.Errorf("the ACL of %s: %w", path, err)
	}
	return file, nil
}

func (f inode) String() string {
	text := fmt.Sprintf("owned by %s with mode %s", Owner(f.UID, f.GID), f.Mode)
	if f.acl != nil {
		text += " and an ACL that does not allow it"
	}
	return text
}

func (f inode) allows(u User, want uint16) bool {
	mode := uint16(f.Mode)
	owner, group, other := mode>>6&want != 0, mode>>3&want != 0, mode&want != 0
	switch {
	case u.UID == 0:
		return true
	case u.UID == f.UID:
		return owner
	case f.acl != nil && mode&0o070 != 0: // the kernel skips an ACL whose mask is empty
		if named, granted := f.aclGrants(u, want); named {
			return granted && group // with an ACL, the group bits are its mask
		}
	case slices.Contains(u.Groups, f.GID):
		return group
	}
	return other
}

// aclGrants relies on the kernel's order of entries: users come before groups.
func (f inode) aclGrants(u User, want uint16) (named, granted bool) {
	for entry := range slices.Chunk(f.acl, 8) {
		le := binary.LittleEndian
		switch tag, grants, id := le.Uint16(entry), le.Uint16(entry[2:])&want != 0, int(le.Uint32(entry[4:])); {
		case tag == aclUser && id == u.UID:
			return true, grants
		case tag == aclOwningGroup && slices.Contains(u.Groups, f.GID), tag == aclGroup && slices.Contains(u.Groups, id):
			named, granted = true, granted || grants
		}
	}
	return named, granted
}

// guardsSymlink reports whether the kernel keeps u from following a symlink in this directory.
func (f inode) guardsSymlink(linkOwner int, u User) bool {
	const stickyAndOpen = unix.S_ISVTX | unix.S_IWOTH
	if f.Mode&stickyAndOpen != stickyAndOpen || linkOwner == u.UID || linkOwner == f.UID {
		return false
	}
	setting, _ := os.ReadFile("/proc/sys/fs/protected_symlinks") // if unreadable, assume the usual: on
	return strings.TrimSpace(string(setting)) != "0"
}
