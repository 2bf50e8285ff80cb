package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"readygate/gate"
	"readygate/gate/sys"
)

// A fileRun is what one run shares between the matches.
type fileRun struct {
	*File
	report  func(string) // nil if this run may not repair
	paths   []string
	scanned map[fileVersion]error

	// Accounts are looked up once, and only when a file exists.
	lookUp         func() error
	uid, gid       int // -1 for any
	reader, writer User
}

func (r *fileRun) check(ctx context.Context, path string) error {
	info, err := r.stat(ctx, path)
	if r.Creatable && errors.Is(err, fs.ErrNotExist) {
		target, _ := sys.Resolve("", path) // a dangling symlink makes its target
		if err = r.lookUp(); err == nil {
			err = Writable(ctx, Nearest(target), r.writer)
		}
		if err != nil {
			return fmt.Errorf("%s does not exist, and cannot be created: %w", path, err)
		}
		return nil
	} else if err != nil {
		return err
	}
	found := permissionsOf(info)
	if err := r.lookUp(); err != nil {
		return fmt.Errorf("%s is owned by %s, and %w", path, Owner(found.UID, found.GID), err)
	}
	if found != r.wanted(found) && r.Repair && r.report != nil {
		gate.Doing(ctx, "repairing "+path)
		report := func(change string) { r.report(hide(string(r.Path), path, gate.OneLine(change))) }
		if err := (claim{r.paths, r.wanted}).repair(path, report); err != nil {
			// What the daemon will not do is no sure step for the operator.
			return gate.Try(fmt.Errorf("%w; %w", r.checkPermissions(path, found), err))
		}
		if info, err = r.stat(ctx, path); err != nil {
			return err
		}
	}
	if err := r.checkPermissions(path, permissionsOf(info)); err != nil {
		// Whoever made a symlink would choose the file that root's chown or chmod changes.
		if link, statErr := os.Lstat(path); statErr != nil || link.Mode().Type() == os.ModeSymlink {
			err = gate.Try(err)
		}
		if r.Repair && r.report == nil {
			return fmt.Errorf("%w; only the daemon repairs", err)
		}
		return err
	}
	if r.ReadableBy != "" {
		err = Readable(ctx, path, r.reader)
	}
	if err == nil && r.WritableBy != "" {
		err = Writable(ctx, path, r.writer)
	}
	if err == nil && r.NotEmpty {
		err = checkNotEmpty(ctx, path, info)
	}
	if err == nil && r.Contains+r.SHA256 != "" {
		err = r.checkContents(ctx, path)
	}
	if err == nil && r.Format+r.Matches != "" {
		err = r.checkText(ctx, path)
	}
	return err
}

// types are the values of the option type.
var types = map[string]fs.FileMode{
	"file": 0, "directory": fs.ModeDir, "socket": fs.ModeSocket, "symlink": fs.ModeSymlink, "fifo": fs.ModeNamedPipe, "device": fs.ModeDevice,
}

// stat follows symlinks, and checks the type.
func (f *File) stat(ctx context.Context, path string) (fs.FileInfo, error) {
	info, err := Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	own := info
	if f.Type == "symlink" {
		if own, err = os.Lstat(path); err != nil {
			return nil, Explain(path, err)
		}
	}
	if f.Type != "" && own.Mode().Type()&^fs.ModeCharDevice != types[f.Type] {
		return nil, fmt.Errorf("%s is %s, want a %s", path, TypeOf(own.Mode()), f.Type)
	}
	return info, nil
}

func (r *fileRun) lookUpAccounts(ctx context.Context) (err error) {
	r.uid, r.gid = -1, -1
	user, group, hasColon := strings.Cut(r.Owner, ":")
	group = cmp.Or(group, r.Group)
	var owner User
	if uid, numeric := number(user); numeric && (group != "" || !hasColon) {
		r.uid = uid
	} else if user != "" {
		owner, err = LookupUser(ctx, user)
		r.uid = owner.UID
	}
	if err == nil && group != "" {
		r.gid, err = lookupGID(ctx, group)
	} else if err == nil && hasColon { // as to chown, "etcd:" means etcd's own group
		if r.gid = owner.GID; r.gid == NoGroup {
			return fmt.Errorf("user %s has no account to take a group from", user)
		}
	}
	if err == nil && r.ReadableBy != "" {
		r.reader, err = Credentials(ctx, r.ReadableBy)
	}
	if err == nil && r.WritableBy != "" {
		r.writer, err = Credentials(ctx, r.WritableBy)
	}
	if err == nil && r.Repair && r.report != nil {
		claims.Store(r.File, claim{r.paths, r.wanted})
	}
	return err
}

// wanted returns the permissions nearest to p that pass.
func (r *fileRun) wanted(p permissions) permissions {
	if r.uid >= 0 {
		p.UID = r.uid
	}
	if r.gid >= 0 {
		p.GID = r.gid
	}
	if r.Mode != nil {
		p.Mode = *r.Mode
	}
	if r.MaxMode != nil {
		p.Mode &= *r.MaxMode
	}
	return p
}

func (r *fileRun) checkPermissions(path string, found permissions) error {
	switch want := r.wanted(found); {
	case want.UID != found.UID || want.GID != found.GID:
		owner := r.Owner
		if owner == "" {
			owner = "group " + r.Group
		} else if r.Group != "" || strings.HasSuffix(owner, ":") {
			owner = Owner(want.UID, want.GID)
		}
		return gate.Try(fmt.Errorf("%s is owned by %s, want %s", path, Owner(found.UID, found.GID), owner),
			"chown", Owner(want.UID, want.GID), path)
	case want.Mode == found.Mode:
		return nil
	case r.Mode != nil:
		return gate.Try(fmt.Errorf("%s has mode %s, want %s", path, found.Mode, r.Mode), "chmod", want.Mode.String(), path)
	default:
		return gate.Try(fmt.Errorf("%s has mode %s, want at most %s", path, found.Mode, r.MaxMode), "chmod", want.Mode.String(), path)
	}
}
