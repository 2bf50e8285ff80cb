package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"readygate/gate"
	"readygate/gate/socket"
)

// An ExitCode is how readygate ends. As an error it has no words, for a command that has said all.
type ExitCode int //nolint:errname // it is also what Run returns

func (ExitCode) Error() string { return "" }

//nolint:errname // they are named as exit codes
const (
	exitOK        ExitCode = 0
	exitClosed    ExitCode = 1
	exitUsage     ExitCode = 2
	exitNotBack   ExitCode = 3
	exitTimeout   ExitCode = 124
	exitFailure   ExitCode = 125
	exitCannotRun ExitCode = 126
	exitNotFound  ExitCode = 127
	exitSignal    ExitCode = 128
)

const exitCodeHelp = `0        open
1        status and --once: closed
2        bad usage or config
3        guard: COMMAND ran, but the target was not back in time
124      timed out, or a failure marker ended the wait
125      readygate itself could not do the job
126, 127 exec, guard: COMMAND cannot be run, or is not found
128+N    stopped by signal N`

func usagef(format string, args ...any) error {
	return fmt.Errorf("%s%w", fmt.Sprintf(format, args...), exitUsage)
}

// badConfig makes any failure to load a config, even a missing file, exit 2.
func badConfig(err error) error { return fmt.Errorf("%w%w", err, exitUsage) }

// exitIf returns code if the condition holds, and otherwise no error.
func exitIf(condition bool, code ExitCode) error {
	if condition {
		return code
	}
	return nil
}

// exit prints err and returns its code.
func (a *app) exit(err error) ExitCode {
	if err == nil {
		return exitOK
	}
	code, message := exitFailure, err.Error()
	if given, ok := errors.AsType[ExitCode](err); ok {
		code = given
	} else if e, ok := errors.AsType[*gate.UnknownGateError](err); ok {
		code, message = exitUsage, a.explainUnknown(e)
	} else if socket.HasCode(err, socket.BadRequest, socket.BadConfig, socket.TooLarge) {
		code = exitUsage
	}
	for line := range strings.Lines(message) {
		a.say("%s", strings.TrimSuffix(line, "\n"))
	}
	return code
}

// explainUnknown adds the errors of a refused config, which may well define the gate.
func (a *app) explainUnknown(unknown *gate.UnknownGateError) string {
	_, refused := a.paths.Load()
	if _, isUnit := unknown.Name.AsUnit(); isUnit && refused == nil {
		return fmt.Sprintf("no gate in %s holds %s, or has that name", a.paths.Config, unknown.Name)
	}
	if refused == nil || errors.Is(refused, fs.ErrNotExist) || errors.Is(refused, fs.ErrPermission) {
		return unknown.Error() + suggest(unknown.Name, unknown.Known, "gates in "+a.paths.Config)
	}
	return fmt.Sprintf("%v%s\nthe config on disk is refused: %v", unknown, suggest(unknown.Name, unknown.Known, "gates in the last good config"), refused)
}

// A signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return unix.SignalName(e.signal) }

func (e signalError) exit() ExitCode { return exitSignal + ExitCode(e.signal) }

// stopOn has each of the signals end a.ctx, unless the caller has it ignored, as nohup does.
func (a *app) stopOn(signals ...syscall.Signal) {
	caught := make(chan os.Signal, 1)
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	go func() {
		s, _ := (<-caught).(syscall.Signal)
		a.stop(signalError{s})
	}()
}

// stopped returns the signal that has ended a.ctx, if one has.
func (a *app) stopped() (signalError, bool) { return errors.AsType[signalError](context.Cause(a.ctx)) }

// surviveClosedPipes keeps a reader that has gone from killing the process
// before it has recorded its end. Unlike ignoring, it is not inherited.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
