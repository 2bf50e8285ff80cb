package systemd

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	pingMethod    = "org.freedesktop.DBus.Peer.Ping"
	privateSocket = "/run/systemd/private"
	busSocket     = "/run/dbus/system_bus_socket"
)

// dialBest connects and subscribes to systemd's signals. Root uses systemd's own
// socket, which is there before D-Bus starts and while it restarts.
//
// go-systemd's Conn would not do: it drops JobNew, and it reads signals and
// replies on two connections, so that a reply could overtake the news of a stop.
func dialBest(ctx context.Context, signals dbus.SignalHandler) (*dbus.Conn, error) {
	if os.Geteuid() == 0 {
		conn, err := dialSocket(ctx, privateSocket, signals, greetSystemd)
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.EACCES) {
			return conn, err
		}
	}
	return dialBus(ctx, signals)
}

func dialBus(ctx context.Context, signals dbus.SignalHandler) (*dbus.Conn, error) {
	return dialSocket(ctx, busSocket, signals, greetBus)
}

func dialSocket(ctx context.Context, path string, signals dbus.SignalHandler, greet func(context.Context, *dbus.Conn) error) (*dbus.Conn, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil { // the test of sd_booted(3)
		return nil, ErrNoSystemd
	}
	socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	// The handshake takes no context.
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn, err := dbus.NewConn(socket, dbus.WithSignalHandler(signals))
	if err != nil {
		socket.Close()
		return nil, err
	}
	if err = conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err == nil {
		err = greet(ctx, conn)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// greetSystemd pings until it is answered. systemd leaves a message that
// arrives together with the end of the handshake unread until another follows.
func greetSystemd(ctx context.Context, conn *dbus.Conn) error {
	for limit := 5 * time.Millisecond; ; limit *= 2 {
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := conn.Object(busName, managerPath).CallWithContext(attempt, pingMethod, 0).Err
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

func greetBus(ctx context.Context, conn *dbus.Conn) error {
	if err := conn.Hello(); err != nil {
		return err
	}
	if err := conn.AddMatchSignalContext(ctx, dbus.WithMatchSender(busName)); err != nil {
		return err
	}
	return conn.Object(busName, managerPath).CallWithContext(ctx, managerInterface+".Subscribe", dbus.FlagNoAutoStart).Err
}
