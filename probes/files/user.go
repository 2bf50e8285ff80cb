package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/moby/sys/user"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/gate/sys"
)

const (
	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
	nssFile    = "/etc/nsswitch.conf"
)

// NoGroup is the GID of a numeric user who has no account.
const NoGroup = -1

// A User is an account, or a bare number. Accounts are looked up afresh each time,
// since they may be created while a check waits.
type User struct {
	Name     string
	UID, GID int
	Home     string
	Groups   []int // set by Credentials; includes GID
	// volumes are set for a container's user, who passes through no directory outside them.
	volumes []string
}

// containerUser matches "UID:GID,GID in /volume:/volume".
var containerUser = regexp.MustCompile(`^(\d{1,10}):(\d{1,10}(?:,\d{1,10})*) in (/.*)$`)

// validateName refuses what cannot be a user's or a group's name or number.
func validateName(name string) error {
	if name == "" || name[0] == '-' || len(name) > 256 ||
		strings.ContainsFunc(name, func(r rune) bool { return strings.ContainsRune(":/,", r) || unicode.IsControl(r) }) {
		return fmt.Errorf("%s is not a user's or group's name or number", option.Quote(name))
	}
	if _, ok := number(name); !ok && strings.Trim(name, "0123456789") == "" {
		return fmt.Errorf("%s is too large for a user's or group's number", option.Quote(name))
	}
	return nil
}

// validateOwner checks "user", "user:" or "user:group".
func validateOwner(spec string) error {
	name, group, _ := strings.Cut(spec, ":")
	return cmp.Or(validateName(name), validateName(cmp.Or(group, name)))
}

// ValidateUser checks an option that Credentials will be given, unless it is unset.
func ValidateUser(key, spec string) error {
	if containerUser.MatchString(spec) {
		return nil
	}
	return validateOption(key, spec, validateOwner)
}

// Hints wakes a check when its files change or, if it names a user, the accounts.
func Hints(paths []string, user string) gate.Hints {
	if user != "" {
		paths = append(paths, passwdFile, groupFile)
	}
	return gate.Hints{Paths: paths}
}

func number(s string) (int, bool) {
	n, err := strconv.ParseUint(s, 10, 32)
	return int(n), err == nil && n != 1<<32-1 // that one means "no change" to chown
}

// LookupUser finds a user by name or number. A number needs no account.
func LookupUser(ctx context.Context, name string) (User, error) {
	uid, numeric := number(name)
	users, err := user.ParsePasswdFileFilter(passwdFile, func(u user.User) bool {
		return numeric && u.Uid == uid || !numeric && u.Name == name
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(users) == 0 {
		var line []byte
		if line, err = getent(ctx, "passwd", name); err == nil {
			users, err = user.ParsePasswd(bytes.NewReader(line))
		}
	}
	switch {
	case err != nil:
		return User{}, fmt.Errorf("cannot look up user %s: %w", name, err)
	case len(users) > 0:
		return User{Name: users[0].Name, UID: users[0].Uid, GID: users[0].Gid, Home: users[0].Home}, nil
	case numeric:
		return User{Name: name, UID: uid, GID: NoGroup, Home: "/"}, nil
	}
	return User{}, fmt.Errorf("user %s does not exist", name)
}

// lookupGID finds a group by name or number.
func lookupGID(ctx context.Context, name string) (int, error) {
	if gid, ok := number(name); ok {
		return gid, nil
	}
	groups, err := user.ParseGroupFileFilter(groupFile, func(g user.Group) bool { return g.Name == name })
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(groups) == 0 {
		var line []byte
		if line, err = getent(ctx, "group", name); err == nil {
			groups, err = user.ParseGroup(bytes.NewReader(line))
		}
	}
	if err != nil {
		return 0, fmt.Errorf("cannot look up group %s: %w", name, err)
	}
	if len(groups) == 0 {
		return 0, fmt.Errorf("group %s does not exist", name)
	}
	return groups[0].Gid, nil
}

// Credentials returns what a service would run with, given "user" or
// "user:group" as its User= and Group=, or given a containerUser.
func Credentials(ctx context.Context, spec string) (User, error) {
	if parts := containerUser.FindStringSubmatch(spec); parts != nil {
		return inContainer(parts[1], strings.Split(parts[2], ","), strings.Split(parts[3], ":"))
	}
	name, group, _ := strings.Cut(spec, ":")
	u, err := LookupUser(ctx, name)
	if err != nil {
		return User{}, err
	}
	hasAccount := u.GID != NoGroup
	if group != "" {
		if u.GID, err = lookupGID(ctx, group); err != nil {
			return User{}, err
		}
	}
	if hasAccount {
		if u.Groups, err = memberships(ctx, u.Name); err != nil {
			return User{}, fmt.Errorf("cannot look up the groups of %s: %w", name, err)
		}
	}
	if u.GID != NoGroup {
		u.Groups = append(u.Groups, u.GID)
	}
	return u, nil
}

// inContainer asks no account: the host's say nothing of a container's user.
func inContainer(uid string, gids, volumes []string) (u User, err error) {
	u.Name = uid
	u.UID, _ = number(uid)
	for _, text := range gids {
		gid, _ := number(text)
		u.Groups = append(u.Groups, gid)
	}
	u.GID, u.volumes = u.Groups[0], volumes
	for i := 0; i < len(volumes) && err == nil; i++ {
		volumes[i], err = sys.Resolve("", volumes[i])
	}
	return u, err
}

// passesThrough reports whether u must be let into dir to reach what is below it.
func (u User) passesThrough(dir string) bool {
	return u.volumes == nil || slices.ContainsFunc(u.volumes, func(volume string) bool { return Within(dir, volume) })
}

func memberships(ctx context.Context, name string) ([]int, error) {
	groups, err := user.ParseGroupFileFilter(groupFile, func(g user.Group) bool { return slices.Contains(g.List, name) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var gids []int
	for _, g := range groups {
		gids = append(gids, g.Gid)
	}
	if !groupsFromElsewhere() {
		return gids, nil
	}
	line, err := getent(ctx, "initgroups", name)
	for field := range strings.FieldsSeq(strings.TrimPrefix(string(line), name)) {
		if gid, ok := number(field); ok {
			gids = append(gids, gid)
		}
	}
	return gids, err
}

// groupsFromElsewhere reports whether memberships may come from a source such as
// LDAP. Elsewhere, a process for each check would be wasted.
func groupsFromElsewhere() bool {
	text, _ := os.ReadFile(nssFile) // without it, the C library too reads only the files
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		database, sources, _ := strings.Cut(strings.TrimSpace(line), ":")
		if database != "group" && database != "initgroups" {
			continue
		}
		for source := range strings.FieldsSeq(sources) {
			if source == "systemd" && hasUserDB() || !strings.ContainsAny(source, "[=]") && !slices.Contains([]string{"files", "compat", "systemd"}, source) {
				return true
			}
		}
	}
	return false
}

// hasUserDB reports whether systemd, which most hosts list as a source, has any
// accounts to give but those of DynamicUser=, which are in no other group.
func hasUserDB() bool {
	for _, dir := range []string{"/etc", "/run", "/run/host", "/usr/local/lib", "/usr/lib", "/run/systemd"} {
		entries, _ := os.ReadDir(dir + "/userdb") // most of them do not exist
		for _, entry := range entries {
			if !slices.Contains([]string{"io.systemd.DynamicUser", "io.systemd.Multiplexer", "io.systemd.NameServiceSwitch", "io.systemd.DropIn", "io.systemd.Machine"}, entry.Name()) {
				return true
			}
		}
	}
	return false
}

// getent asks for what the local files lack, since a static binary cannot load NSS
// modules. It returns nothing if there is no such entry, or no getent.
func getent(ctx context.Context, database, key string) ([]byte, error) {
	gate.Doing(ctx, "running getent "+database+" "+key)
	cmd := exec.CommandContext(ctx, "getent", database, key)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	const noSuchKey = 2
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, errors.New("getent did not answer in time")
	case errors.Is(err, exec.ErrNotFound), exited && exit.ExitCode() == noSuchKey:
		return nil, nil
	}
	return nil, fmt.Errorf("getent: %w", err)
}

// Owner words a file's owner as "user:group", in numbers where the local files have no name.
func Owner(uid, gid int) string {
	name, group := strconv.Itoa(uid), strconv.Itoa(gid)
	if users, _ := user.ParsePasswdFileFilter(passwdFile, func(u user.User) bool { return u.Uid == uid }); len(users) > 0 {
		name = users[0].Name
	}
	if groups, _ := user.ParseGroupFileFilter(groupFile, func(g user.Group) bool { return g.Gid == gid }); len(groups) > 0 {
		group = groups[0].Name
	}
	return name + ":" + group
}
