// Package systemd is readygate's one client of systemd. It asks about units,
// follows their starts, and starts those that a gate refused.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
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

// A Manager talks to the system's systemd. It is connected only while a call is
// in progress, since systemd tells a connection about every unit of the host.
type Manager struct {
	dial    func(context.Context, dbus.SignalHandler) (*dbus.Conn, error)
	witness *Manager      // always on D-Bus, and has none itself; see watchStops
	dialing chan struct{} // held by the one goroutine that connects

	mu      sync.Mutex // guards the rest
	conn    *dbus.Conn
	users   int
	watches map[*watch]struct{}
	closed  bool
}

// NewManager returns a Manager that has not connected yet.
func NewManager() *Manager {
	m := newManager(dialBest)
	m.witness = newManager(dialBus)
	return m
}

func newManager(dial func(context.Context, dbus.SignalHandler) (*dbus.Conn, error)) *Manager {
	return &Manager{dial: dial, dialing: make(chan struct{}, 1), watches: map[*watch]struct{}{}}
}

// Close ends the calls in progress and fails later ones.
func (m *Manager) Close() {
	if m.witness != nil {
		m.witness.Close()
	}
	m.mu.Lock()
	m.closed = true
	conn := m.conn
	m.mu.Unlock()
	if conn != nil {
		conn.Close()
	}
}

// Reload is "systemctl daemon-reload".
func (m *Manager) Reload(ctx context.Context) error {
	if err := m.callWithin(ctx, reloadTimeout, managerPath, managerInterface+".Reload").Err; err != nil {
		return fmt.Errorf("cannot reload systemd: %w", err)
	}
	return nil
}

// use keeps the connection, once made, until done is called.
func (m *Manager) use() (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.users++
	return func() {
		var idle *dbus.Conn
		m.mu.Lock()
		if m.users--; m.users == 0 {
			idle, m.conn = m.conn, nil
		}
		m.mu.Unlock()
		if idle != nil {
			idle.Close()
		}
	}
}

func (m *Manager) connection(ctx context.Context) (*dbus.Conn, error) {
	select {
	case m.dialing <- struct{}{}:
		defer func() { <-m.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	m.mu.Lock()
	conn, closed := m.conn, m.closed
	m.mu.Unlock()
	switch {
	case closed:
		return nil, errClosed
	case conn != nil && conn.Connected():
		return conn, nil
	}
	conn, err := m.dial(ctx, dispatcher{m})
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.conn, closed = conn, m.closed
	m.mu.Unlock()
	if closed {
		conn.Close()
		return nil, errClosed
	}
	// Watches may have missed a change, and must hear when this connection ends too.
	m.wakeAll()
	context.AfterFunc(conn.Context(), m.wakeAll)
	return conn, nil
}

func (m *Manager) call(ctx context.Context, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	return m.callWithin(ctx, CallTimeout, path, method, args...)
}

// callWithin repeats a call while systemd is away, as during daemon-reexec, so
// the method must be harmless to repeat.
func (m *Manager) callWithin(ctx context.Context, limit time.Duration, path dbus.ObjectPath, method string, args ...any) *dbus.Call {
	defer m.use()()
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
		// Come back fast at first: signals are missed until then.
		select {
		case <-time.After(time.Millisecond + time.Since(began)/50):
		case <-bounded.Done():
			if ctx.Err() != nil {
				return &dbus.Call{Err: ctx.Err()}
			}
			return &dbus.Call{Err: fmt.Errorf("%w within %s: %w", errUnreachable, limit, err)}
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
