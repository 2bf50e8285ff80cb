// Package systemd is readygate's one client of systemd. It asks about units,
// follows their starts, and starts those that a gate refused. It is also
// readygate's side of being run by systemd: notifications and the journal.
package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godbus/dbus/v5"

	"readygate/gate"
)

const (
	busName                          = "org.freedesktop.systemd1"
	managerPath      dbus.ObjectPath = "/org/freedesktop/systemd1"
	managerInterface                 = busName + ".Manager"
	propsInterface                   = "org.freedesktop.DBus.Properties"

	// CallTimeout bounds a question to systemd, which is away during a daemon-reexec.
	CallTimeout   = 10 * time.Second
	reloadTimeout = 90 * time.Second // generators alone may take that long
)

var (
	// ErrNoSystemd is the error of every call on a host that systemd does not run.
	ErrNoSystemd = errors.New("systemd is not running here")

	errClosed      = errors.New("the connection to systemd is closed")
	errUnreachable = errors.New("systemd does not answer")
)

// A Manager talks to the system's systemd. It is connected only while it has a watch, as
// each call in progress does, since systemd tells a connection about every unit of the host.
type Manager struct {
	life    context.Context // ends at Close, and the connection with it
	end     context.CancelFunc
	dial    func(context.Context, ...dbus.ConnOption) (*dbus.Conn, error)
	dialing chan struct{} // held by the one goroutine that connects
	conn    atomic.Pointer[dbus.Conn]

	mu         sync.Mutex // guards the rest, and the insides of the watches
	watches    map[*watch]struct{}
	lastErrors map[gate.Unit]*journalRead
}

// NewManager returns a Manager that has not connected yet.
func NewManager() *Manager {
	m := &Manager{dial: dial, dialing: make(chan struct{}, 1), watches: map[*watch]struct{}{}, lastErrors: map[gate.Unit]*journalRead{}}
	m.life, m.end = context.WithCancel(context.Background())
	return m
}

// Close ends the calls in progress and fails later ones.
func (m *Manager) Close() { m.end() }

// Reload is "systemctl daemon-reload".
func (m *Manager) Reload(ctx context.Context) error {
	if err := m.callWithin(ctx, reloadTimeout, managerPath, managerInterface+".Reload").Err; err != nil {
		return fmt.Errorf("cannot reload systemd: %w", err)
	}
	return nil
}

// startUnit queues a start that replaces no queued job, be it a stop or the shutdown.
func (m *Manager) startUnit(ctx context.Context, unit gate.Unit) error {
	return m.call(ctx, managerPath, managerInterface+".StartUnit", string(unit), "fail").Err
}

// connection is for a caller that has a watch.
func (m *Manager) connection(ctx context.Context) (*dbus.Conn, error) {
	select {
	case m.dialing <- struct{}{}:
		defer func() { <-m.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.life.Err() != nil {
		return nil, errClosed
	}
	if conn := m.conn.Load(); conn != nil && conn.Connected() {
		return conn, nil
	}
	conn, err := m.dial(ctx, dbus.WithContext(m.life), dbus.WithSignalHandler(dispatcher{m}))
	if err != nil {
		return nil, err
	}
	m.conn.Store(conn)
	// Watches may have missed a change, and must hear when this connection ends too.
	m.wakeAll()
	context.AfterFunc(conn.Context(), m.wakeAll)
	return conn, nil
}

func managerProperty[T any](ctx context.Context, m *Manager, name string) (T, error) {
	var variant dbus.Variant
	err := m.call(ctx, managerPath, propsInterface+".Get", managerInterface, name).Store(&variant)
	value, _ := variant.Value().(T)
	return value, err
}

func (m *Manager) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	return m.callWithin(ctx, CallTimeout, path, method, args...)
}

// callWithin repeats a call while systemd is away, as during daemon-reexec, so
// the method must be harmless to repeat.
func (m *Manager) callWithin(ctx context.Context, limit time.Duration, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	defer m.watch().close()
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for began := time.Now(); ; {
		conn, err := m.connection(bounded)
		if err == nil {
			call := conn.Object(busName, path).CallWithContext(bounded, method, dbus.FlagNoAutoStart, args...)
			if err = call.Err; err == nil {
				return call
			}
		}
		if !mayPass(err) {
			return &dbus.Call{Err: err}
		}
		if !gate.Sleep(bounded, time.Millisecond+time.Since(began)/50) {
			return &dbus.Call{Err: cmp.Or(ctx.Err(), fmt.Errorf("%w within %s: %w", errUnreachable, limit, err))}
		}
	}
}

// mayPass tells a fault of the connection from systemd's own answer.
func mayPass(err error) bool {
	answer, ok := errors.AsType[dbus.Error](err)
	if !ok {
		return !errors.Is(err, errClosed) && !errors.Is(err, ErrNoSystemd)
	}
	switch answer.Name {
	case "org.freedesktop.DBus.Error.NoReply", "org.freedesktop.DBus.Error.Disconnected",
		"org.freedesktop.DBus.Error.ServiceUnknown", "org.freedesktop.DBus.Error.NameHasNoOwner":
		return true
	}
	return false
}
