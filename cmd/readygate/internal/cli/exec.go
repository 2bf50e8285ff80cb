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
	"readygate/gate/option"
	"readygate/gate/wait"
	"readygate/units/notify"
)

func execCommand() command {
	return command{
		name: "exec", args: "[GATE...] [FLAGS] -- COMMAND...", takesGates: true,
		summary: "Wait, then become a command",
		details: `Waits as "readygate wait" does, then replaces itself with COMMAND, which keeps
the process id and so gets every signal. After a timeout COMMAND is never run.
As a container's entry point it waits on every start and restart.`,
		examples: `readygate exec apiserver -- kube-scheduler --config /etc/kubernetes/scheduler.yaml
readygate exec etcd --turn -- kube-apiserver --etcd-servers=https://127.0.0.1:2379
readygate exec --cert '{path: /pki/etcd.crt, key: /pki/etcd.key}' -- chown etcd: /pki/etcd.key`,
		define: func(flags *pflag.FlagSet) action {
			line := cmdline.DefineWait(flags)
			return func(a *app, _ []string) error {
				ctx, err := a.wait(line)
				if err != nil {
					return err
				}
				if signal, ok := signalOf(ctx); ok {
					a.say("stopped by %s before running %s", signal, option.Quote(line.Command[0]))
					return signal.exit()
				}
				// The wait has used up the start timeout that the command would have had.
				notify.Send(notify.Extend(wait.ExtendBy))
				return become(line.Command)
			}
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
	return &exitError{code: code, message: fmt.Sprintf("cannot run %s: %v", option.Quote(program), err)}
}
