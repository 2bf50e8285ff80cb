package systemd

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"
)

// An oldSystemd stands in for the releases that no test node can run.
type oldSystemd struct {
	version string
	out     chan *dbus.Message
}

func (o *oldSystemd) manager(t *testing.T) *Manager {
	o.out = make(chan *dbus.Message)
	m := NewManager()
	m.dial = func(_ context.Context, options ...dbus.ConnOption) (*dbus.Conn, error) {
		ours, theirs := net.Pipe()
		go o.serve(theirs)
		conn, err := dbus.NewConn(ours, options...)
		if err != nil {
			return nil, err
		}
		return conn, conn.Auth([]dbus.Auth{dbus.AuthExternal("0")})
	}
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
		o.send(dbus.TypeMethodReply, map[dbus.HeaderField]dbus.Variant{dbus.FieldReplySerial: dbus.MakeVariant(call.Serial())}, dbus.MakeVariant(o.version))
	}
}

func (o *oldSystemd) send(kind dbus.Type, headers map[dbus.HeaderField]dbus.Variant, body ...any) {
	headers[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(body...))
	o.out <- &dbus.Message{Type: kind, Headers: headers, Body: body}
}

func TestASystemdTooOldToHold(t *testing.T) {
	for version, refused := range map[string]bool{"219": true, "systemd 208": true, "v235": true, "236": false, "257.9-1": false, "": false} {
		err := (&oldSystemd{version: version}).manager(t).CanHold(t.Context())
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "needs 236 or later") {
			t.Errorf("systemd %q: %v", version, err)
		}
	}
}
