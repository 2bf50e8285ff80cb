// Package probetest helps to test the checks that look at the node itself.
package probetest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// Sh runs a shell script in dir, and fails the test if any of it fails.
func Sh(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", "umask 022; PATH=$PATH:/usr/sbin:/sbin\n"+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Passes is the want of a check that must pass.
const Passes = ""

// Want fails the test unless err's whole text is want, in which … stands for any text.
func Want(t testing.TB, err error, want string) {
	t.Helper()
	switch pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$"; {
	case err == nil && want != Passes:
		t.Errorf("passed, want the cause: %s", want)
	case err != nil && !regexp.MustCompile(pattern).MatchString(err.Error()):
		t.Errorf("wrong result\n got: %v\nwant: %q", err, want)
	}
}

// Isolated runs the calling top-level test again in mount, network and UTS
// namespaces of its own. It returns true there, and false in the first process,
// which should then return. It needs root.
func Isolated(t *testing.T) bool {
	t.Helper()
	return again(t, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS})
}

// InUserNamespace is Isolated for a user namespace, which has inotify limits of its own.
func InUserNamespace(t *testing.T) bool {
	t.Helper()
	root := []syscall.SysProcIDMap{{Size: 1}}
	return again(t, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: root, GidMappings: root})
}

// AsNobody is Isolated for a user without rights. Where the tests have none
// anyway, it only returns true.
func AsNobody(t *testing.T) bool {
	t.Helper()
	const nobody = 65534
	return os.Geteuid() != 0 || again(t, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}})
}

func again(t *testing.T, attr *syscall.SysProcAttr) bool {
	t.Helper()
	const variable = "READYGATE_TEST_CHILD"
	if os.Getenv(variable) == t.Name() {
		return true
	}
	t.Parallel()
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
	cmd.Env = append(os.Environ(), variable+"="+t.Name(), "GORACE=atexit_sleep_ms=0")
	if attr.Credential != nil {
		cmd.Dir, cmd.Env = "/", append(cmd.Env, "TMPDIR=/tmp")
	}
	cmd.SysProcAttr = attr
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// PrivateEtc gives an Isolated test an /etc that it may change.
func PrivateEtc(t *testing.T) {
	t.Helper()
	dir := Tmpfs(t)
	Sh(t, dir, `mkdir upper work; mount -t overlay overlay -o "lowerdir=/etc,upperdir=$PWD/upper,workdir=$PWD/work" /etc`)
}

// Tmpfs gives an Isolated test a directory that all may enter, and that takes
// its mounts with it when the test ends.
func Tmpfs(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "readygate-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Unmount(dir, syscall.MNT_DETACH)
		_ = os.Remove(dir)
	})
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=0755"); err != nil {
		t.Fatal(err)
	}
	return dir
}
