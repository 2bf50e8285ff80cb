package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"readygate/gate"
	"readygate/gate/option"
	"readygate/units/systemd"
)

// serviceVariable names the socket of readygate-commands.service, for a daemon in
// a sandbox. A command would inherit the sandbox, and could then give another
// verdict than in a wait on its own. So that service runs it, one to a connection.
const serviceVariable = "READYGATE_COMMAND_SOCKET"

type commandRequest struct {
	option.Command
	User string
}

// checkInService has the service at socket run the check. Hanging up kills the command.
func (c *Command) checkInService(ctx context.Context, socket string) error {
	gate.Doing(ctx, "running "+c.program())
	cause, err := askService(ctx, socket, commandRequest{c.Run, c.User})
	switch {
	case err != nil:
		return fmt.Errorf("cannot run %s: readygate-commands.service does not answer: %w", c.program(), err)
	case cause != "":
		return errors.New(cause)
	}
	return nil
}

func askService(ctx context.Context, socket string, request commandRequest) (cause string, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { // the answer still has the killed command's output
		_ = conn.CloseWrite()
		_ = conn.SetDeadline(time.Now().Add(gate.LateAnswerGrace))
	})()
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(conn).Decode(&cause)
	}
	return cause, err
}

// ServeCommands is readygate-commands.service. It runs until ctx ends.
func ServeCommands(ctx context.Context) error {
	listener, err := systemd.ActivatedListener()
	if err != nil {
		return err
	}
	if listener == nil {
		return errors.New("only readygate-commands.socket can start this")
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	go func() {
		for interval := systemd.WatchdogInterval(); interval > 0 && gate.Sleep(ctx, interval/3); {
			systemd.Notify(systemd.Alive)
		}
	}()
	for {
		conn, err := listener.Accept()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		}
		go serveCommand(ctx, conn)
	}
}

func serveCommand(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	var request commandRequest
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, conn) // until the daemon hangs up
	}()
	c, cause := &Command{Run: request.Command, User: request.User}, ""
	if err := c.checkHere(ctx); err != nil {
		cause = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(cause) // with no answer, the check fails
}
