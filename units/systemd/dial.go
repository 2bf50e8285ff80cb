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
	privateSocket = "/run/systemd/private"
	busSocket     = "/run/dbus/system_bus_socket"
)

// dial connects and subscribes to systemd's signals. Root uses systemd's own
// socket, which is there before D-Bus starts and while it restarts.
//
// go-systemd's Conn would not do: it neither notices a lost connection nor makes a new one.
func dial(ctx context.Context, options ...dbus.ConnOption) (*dbus.Conn, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil { // the test of sd_booted(3)
		return nil, ErrNoSystemd
	}
	if os.Geteuid() == 0 {
		conn, err := dialSocket(ctx, privateSocket, options, greetSystemd)
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.EACCES) {
			return conn, err
		}
	}
	return dialSocket(ctx, busSocket, options, greetBus)
}

func dialSocket(ctx context.Context, path string, options []dbus.ConnOption, greet func(context.Context, *dbus.Conn) error) (*dbus.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	// The handshake takes no context.
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn, err := dbus.NewConn(socket, options...)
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
		err := conn.Object(busName, managerPath).CallWithContext(attempt, "org.freedesktop.DBus.Peer.Ping", 0).Err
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
