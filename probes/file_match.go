package probes

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"readygate/gate"
	"readygate/probes/internal/access"
	"readygate/probes/internal/account"
	"readygate/probes/internal/safefile"
)

// A fileRun is what one run shares between the matches.
type fileRun struct {
	*File
	report  func(string) // nil if this run may not repair
	paths   []string
	scanned map[string]scanResult

	// Accounts are looked up once, and only when a file exists.
	looked         bool
	lookupErr      error
	uid, gid       int // -1 for any
	reader, writer account.User
}

func (r *fileRun) check(ctx context.Context, path string) error {
	info, err := r.stat(ctx, path)
	if err != nil {
		return err
	}
	if !r.looked {
		r.looked, r.lookupErr = true, r.lookUpAccounts(ctx)
		if r.lookupErr == nil && r.Repair && r.report != nil {
			r.claim.Set(r.paths, r.wanted)
		}
	}
	found := safefile.PermissionsOf(info)
	if r.lookupErr != nil {
		return fmt.Errorf("%s is owned by %s, and %w", path, account.Owner(found.UID, found.GID), r.lookupErr)
	}
	if found != r.wanted(found) && r.Repair && r.report != nil {
		gate.Doing(ctx, "repairing "+path)
		report := func(change string) { r.report(gate.OneLine(change)) }
		if err := r.claim.Apply(path, report); err != nil {
			// What the daemon will not do is no sure step for the operator.
			return gate.Try(fmt.Errorf("%w; %w", r.checkPermissions(path, found), err))
		}
		if info, err = r.stat(ctx, path); err != nil {
			return err
		}
	}
	if err := r.checkPermissions(path, safefile.PermissionsOf(info)); err != nil {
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
		if err := access.Readable(ctx, path, r.reader); err != nil {
			return err
		}
	}
	if r.WritableBy != "" {
		if err := access.Writable(ctx, path, r.writer); err != nil {
			return err
		}
	}
	if r.NotEmpty {
		if err := checkNotEmpty(ctx, path, info); err != nil {
			return err
		}
	}
	if err := r.checkContents(ctx, path); err != nil {
		return err
	}
	if err := r.checkFormat(ctx, path); err != nil {
		return err
	}
	return r.checkMatches(ctx, path)
}

// stat follows symlinks, and checks the type.
func (f *File) stat(ctx context.Context, path string) (fs.FileInfo, error) {
	info, err := safefile.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	mode, want := info.Mode(), fs.FileMode(0)
	switch f.Type {
	case "":
		return info, nil
	case "directory":
		want = fs.ModeDir
	case "socket":
		want = fs.ModeSocket
	case "fifo":
		want = fs.ModeNamedPipe
	case "device":
		want = fs.ModeDevice
	case "symlink":
		link, err := os.Lstat(path)
		if err != nil {
			return nil, safefile.Explain(path, err)
		}
		mode, want = link.Mode(), fs.ModeSymlink
	}
	if mode.Type()&^fs.ModeCharDevice != want {
		return nil, fmt.Errorf("%s is %s, want a %s", path, safefile.TypeOf(mode), f.Type)
	}
	return info, nil
}

func (r *fileRun) lookUpAccounts(ctx context.Context) (err error) {
	r.uid, r.gid = -1, -1
	user, group, hasColon := strings.Cut(r.Owner, ":")
	if !hasColon {
		group = r.Group
	}
	if user != "" {
		if r.uid, err = account.UID(ctx, user); err != nil {
			return err
		}
	}
	if group != "" {
		if r.gid, err = account.GID(ctx, group); err != nil {
			return err
		}
	} else if hasColon { // as to chown, "etcd:" means etcd's own group
		u, err := account.LookupUser(ctx, user)
		if err != nil {
			return err
		}
		if r.gid = u.GID; u.GID == account.NoGroup {
			return fmt.Errorf("user %s has no account to take a group from", user)
		}
	}
	if r.ReadableBy != "" {
		r.reader, err = account.Credentials(ctx, r.ReadableBy)
	}
	if r.WritableBy != "" && err == nil {
		r.writer, err = account.Credentials(ctx, r.WritableBy)
	}
	return err
}

// wanted returns the permissions nearest to p that pass.
func (r *fileRun) wanted(p safefile.Permissions) safefile.Permissions {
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

func (r *fileRun) checkPermissions(path string, found safefile.Permissions) error {
	switch want := r.wanted(found); {
	case want.UID != found.UID || want.GID != found.GID:
		owner := r.Owner
		switch {
		case owner == "":
			owner = "group " + r.Group
		case r.Group != "":
			owner += ":" + r.Group
		case strings.HasSuffix(owner, ":"):
			owner = account.Owner(want.UID, want.GID)
		}
		return gate.Try(fmt.Errorf("%s is owned by %s, want %s", path, account.Owner(found.UID, found.GID), owner),
			"chown", account.Owner(want.UID, want.GID), path)
	case want.Mode == found.Mode:
		return nil
	case r.Mode != nil:
		return gate.Try(fmt.Errorf("%s has mode %s, want %s", path, found.Mode, r.Mode), "chmod", want.Mode.String(), path)
	default:
		return gate.Try(fmt.Errorf("%s has mode %s, want at most %s", path, found.Mode, r.MaxMode), "chmod", want.Mode.String(), path)
	}
}
