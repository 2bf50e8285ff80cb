package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate/sys"
	"readygate/probes/files"
	"readygate/units/unitfile"
)

const (
	// commandPath is what systemd gives a service.
	commandPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// defaultsFile is the daemon's EnvironmentFile=.
	defaultsFile = "/etc/default/readygate"
)

// SetOneOff implements option.OneOffer.
func (c *Command) SetOneOff() { c.oneOff = true }

// prepare gives a config's command the same environment and directory in every
// process, so that the daemon and a wait on its own agree. A one-off has its caller's.
func (c *Command) prepare(ctx context.Context) (*exec.Cmd, error) {
	cmd := &exec.Cmd{Args: c.argv(), SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}}
	u, err := c.runAs(ctx, cmd.SysProcAttr)
	if err != nil {
		return nil, err
	}
	login := []string{"HOME=" + u.Home, "USER=" + u.Name, "LOGNAME=" + u.Name}
	if c.oneOff {
		cmd.Env = slices.DeleteFunc(os.Environ(), meantForThisService)
		cmd.Path, err = exec.LookPath(cmd.Args[0])
	} else {
		cmd.Dir, cmd.Env = "/", slices.Clone(login)
		err = addDefaults(cmd)
	}
	if c.User != "" {
		cmd.Env = append(cmd.Env, login...)
	}
	return cmd, err
}

// runAs returns the command's user, and has attributes change to it if need be.
func (c *Command) runAs(ctx context.Context, attributes *syscall.SysProcAttr) (files.User, error) {
	if c.User == "" {
		return files.LookupUser(ctx, strconv.Itoa(os.Geteuid()))
	}
	u, err := files.Credentials(ctx, c.User)
	switch {
	case err != nil:
		return u, err
	case u.GID == files.NoGroup:
		return u, fmt.Errorf("user %[1]s has no account to take a group from: write %[1]s:GROUP", u.Name)
	case os.Geteuid() == 0 || u.UID != os.Geteuid() || u.GID != os.Getegid():
		attributes.Credential = &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
		for _, gid := range u.Groups {
			attributes.Credential.Groups = append(attributes.Credential.Groups, uint32(gid))
		}
	}
	return u, nil
}

// addDefaults adds PATH and the variables of defaultsFile, and finds the program by them.
func addDefaults(cmd *exec.Cmd) error {
	env, err := unitfile.ReadEnvironment("", defaultsFile)
	if err != nil && !sys.Absent(err) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if _, set := env["PATH"]; !set {
		env["PATH"] = commandPath
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	cmd.Path = cmd.Args[0]
	if strings.Contains(cmd.Path, "/") {
		return nil
	}
	for _, dir := range filepath.SplitList(env["PATH"]) {
		if cmd.Path, err = exec.LookPath(filepath.Join("/", dir, cmd.Args[0])); err == nil {
			return nil
		}
	}
	return exec.ErrNotFound
}

// meantForThisService spots the variables with which a child could speak to systemd in our name.
func meantForThisService(variable string) bool {
	return slices.ContainsFunc([]string{"NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_", "INVOCATION_ID=", "JOURNAL_STREAM="},
		func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}
