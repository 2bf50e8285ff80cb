package systemd

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/godbus/dbus/v5"
)

// An oldSystemd stands in for the releases that no test node can run. Its one unit has failed.
type oldSystemd struct {
	version string
	out     chan *dbus.Message
	started atomic.Bool
}

func (o *oldSystemd) manager(t *testing.T) *Manager {
	o.out = make(chan *dbus.Message)
	m := newManager(func(_ context.Context, signals dbus.SignalHandler) (*dbus.Conn, error) {
		ours, theirs := net.Pipe()
		go o.serve(theirs)
		conn, err := dbus.NewConn(ours, dbus.WithSignalHandler(signals))
		if err != nil {
			return nil, err
		}
		return conn, conn.Auth([]dbus.Auth{dbus.AuthExternal("0")})
	})
	m.witness = newManager(func(context.Context, dbus.SignalHandler) (*dbus.Conn, error) { return nil, ErrNoSystemd })
	t.Cleanup(m.Close)
	return m
}

func (o *oldSystemd) serve(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for _, answer := range []string{"REJECTED EXTERNAL\r\n", "OK 0\r\n", ""} {
		if _, err := in.ReadString('\n'); err != nil {
			return
		}
		if answer != "" {
			_, _ = conn.Write([]byte(answer))
		}
	}
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	go func() {
		for ctx.Err() == nil {
			select {
			case message := <-o.out:
				_ = message.EncodeTo(conn, binary.LittleEndian)
			case <-ctx.Done():
			}
		}
	}()
	for call, err := dbus.DecodeMessage(in); err == nil; call, err = dbus.DecodeMessage(in) {
		o.send(dbus.TypeMethodReply, map[dbus.HeaderField]dbus.Variant{dbus.FieldReplySerial: dbus.MakeVariant(call.Serial())}, o.answer(call))
	}
}

func (o *oldSystemd) answer(call *dbus.Message) any {
	switch call.Headers[dbus.FieldMember].Value() {
	case "Get":
		return dbus.MakeVariant(map[any]string{"Version": o.version, "SystemState": "running"}[call.Body[1]])
	case "GetAll":
		return failedUnit()
	case "StartUnit":
		o.started.Store(true)
	}
	return ""
}

func failedUnit() properties {
	return properties{
		"Id": dbus.MakeVariant("a.service"), "LoadState": dbus.MakeVariant("loaded"), "ActiveState": dbus.MakeVariant("failed"),
		"Result": dbus.MakeVariant("exit-code"), "InvocationID": dbus.MakeVariant([]byte{1}),
	}
}

func (o *oldSystemd) send(kind dbus.Type, headers map[dbus.HeaderField]dbus.Variant, body ...any) {
	headers[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(body...))
	o.out <- &dbus.Message{Type: kind, Headers: headers, Body: body}
}

func (o *oldSystemd) signal(path dbus.ObjectPath, iface, member string, body ...any) {
	o.send(dbus.TypeSignal, map[dbus.HeaderField]dbus.Variant{
		dbus.FieldPath: dbus.MakeVariant(path), dbus.FieldInterface: dbus.MakeVariant(iface), dbus.FieldMember: dbus.MakeVariant(member),
	}, body...)
}

// The same signals are a stop from systemd 239, and from a later one a try-restart that had nothing to do.
func TestAJobThatNoChangeAnnounces(t *testing.T) {
	for version, wantStarted := range map[string]bool{"239 (239-82.el8)": false, "252": true} {
		old, outcome := &oldSystemd{version: version}, Outcome{}
		err := old.manager(t).ReleaseLate(t.Context(), Refusal{Unit: "a.service", Invocation: "01"}, func(context.Context) error {
			old.signal(unitPath("a.service"), propsInterface, "PropertiesChanged", busName+".Unit", failedUnit(), []string{})
			old.signal(managerPath, managerInterface, "JobNew", uint32(7), managerPath, "a.service")
			old.signal(managerPath, managerInterface, "JobRemoved", uint32(7), managerPath, "a.service", "done")
			return nil
		}, func(o Outcome) { outcome = o })
		if err != nil || outcome.Started != wantStarted || old.started.Load() != wantStarted {
			t.Errorf("systemd %s: %+v, %v", version, outcome, err)
		}
	}
}

func TestASystemdTooOldToHold(t *testing.T) {
	for version, refused := range map[string]bool{"219": true, "systemd 208": true, "v235": true, "236": false, "257.9-1": false, "": false} {
		err := (&oldSystemd{version: version}).manager(t).CanHold(t.Context())
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "needs 236 or later") {
			t.Errorf("systemd %q: %v", version, err)
		}
	}
}
