package probes_test

import (
	"fmt"
	"net"
	"testing"

	"readygate/test/fixture"
)

func TestTCP(t *testing.T) {
	port := fixture.FreePort(t)
	forms := []string{"127.0.0.1:%d", "localhost:%d", ":%d", "%d"}
	for _, form := range forms {
		if !newNetProbe(t, "tcp", form, port).fails("connection refused: nothing listens there") {
			t.Errorf("%s: a refusal is not marked cheap", form)
		}
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	fixture.Must(t, err)
	defer listener.Close()
	for _, form := range forms {
		newNetProbe(t, "tcp", form, port).passes()
	}
}
