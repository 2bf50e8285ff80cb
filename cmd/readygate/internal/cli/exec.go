package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/cmdline"
	"readygate/cmd/readygate/internal/wait"
	"readygate/gate/option"
	"readygate/units/systemd"
)

func execCommand(a *app, flags *pflag.FlagSet) command {
	line := cmdline.DefineWait(flags)
	return command{
		args: "[GATE...] [FLAGS] -- COMMAND...", takesGates: true, wait: line,
		summary: "Wait, then become a command",
		details: `Waits as "readygate wait" does, then replaces itself with COMMAND, which keeps
the process id and so gets every signal. After a timeout COMMAND is never run.
As a container's entry point it waits on every start and restart.`,
		examples: `readygate exec apiserver -- kube-scheduler --config /etc/kubernetes/scheduler.yaml
readygate exec etcd --turn -- kube-apiserver --etcd-servers=https://127.0.0.1:2379
readygate exec --cert '{path: /pki/etcd.crt, key: /pki/etcd.key}' -- chown etcd: /pki/etcd.key`,
		run: func([]string) error {
			if err := a.wait(line); err != nil {
				return err
			}
			if signal, ok := a.stopped(); ok {
				a.say("stopped by %s before running %s", signal, option.Quote(line.Command[0]))
				return signal.exit()
			}
			// The wait has used up the start timeout that the command would have had.
			systemd.Notify(systemd.Extend(wait.ExtendBy))
			return become(line.Command)
		},
	}
}

// become returns only if argv cannot be run. It looks for the program this
// late because that may be among the things that were awaited.
func become(argv []string) error {
	path, err := exec.LookPath(argv[0])
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		if err = syscall.Exec(path, argv, os.Environ()); errors.Is(err, fs.ErrNotExist) {
			err = errors.New("its interpreter or loader does not exist")
		}
	case errors.Is(err, exec.ErrNotFound) && argv[0] != "":
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, statErr := os.Stat(filepath.Join(dir, argv[0])); statErr == nil && !info.IsDir() {
				err = fs.ErrPermission // it is there, but not executable
			}
		}
	}
	return cannotRun(argv[0], err)
}

// cannotRun words the error of a program that did not start, and gives it a shell's exit code.
func cannotRun(program string, err error) error {
	code := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = exitNotFound
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot run %s: %w%w", option.Quote(program), err, code)
}
