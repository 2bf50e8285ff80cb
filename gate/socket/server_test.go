package socket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"readygate/gate"
)

// A witness is a Service that keeps what reached it.
type witness struct {
	peer    Peer
	waits   []WaitRequest
	events  []gate.Event
	changes int
}

func (w *witness) Wait(_ context.Context, peer Peer, req WaitRequest, send func(WaitMessage) error) error {
	w.peer, w.waits = peer, append(w.waits, req)
	_ = send(WaitMessage{Result: &gate.Result{Outcome: gate.Passed}}) // a test recorder has no deadlines
	return nil
}

func (w *witness) Record(_ context.Context, _ Peer, event gate.Event) Receipt {
	w.events = append(w.events, event)
	return Receipt{}
}

func (*witness) Cluster(context.Context, ClusterRequest) (ClusterAnswer, error) {
	return ClusterAnswer{}, nil
}

func (*witness) Status(context.Context, StatusRequest) (Status, error) { return Status{}, nil }
func (*witness) Unmet() []gate.Event                                   { return nil }
func (*witness) Stalled() error                                        { return nil }
func (w *witness) Reload() error                                       { w.changes++; return nil }
func (w *witness) ReloadBypasses()                                     { w.changes++ }

const stranger = 54321

func postAsStranger(route string, body []byte) (*witness, *httptest.ResponseRecorder) {
	w, answer := &witness{}, httptest.NewRecorder()
	ctx := context.WithValue(context.Background(), peerKey{}, Peer{UID: stranger})
	method, path, _ := strings.Cut(route, " ")
	NewServer(w, http.NotFoundHandler()).Handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, method, path, bytes.NewReader(body)))
	return w, answer
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		route, body string
		want        Code
	}{
		{waitRoute, `{}`, BadRequest},
		{waitRoute, `{"gates":["a"]} trailing`, BadRequest},
		{waitRoute, `{"gates":["a\nb"]}`, BadRequest},
		{waitRoute, `{"gates":["a"],"id":"../../x"}`, BadRequest},
		{waitRoute, `{"gates":["a"],"elapsed_ns":-1}`, BadRequest},
		{waitRoute, `{"gates":["a"],"turn":true}`, Forbidden},
		{waitRoute, `{"gates":["` + strings.Repeat("a", maxBody) + `"]}`, TooLarge},
		{waitRoute, `{"gates":[` + strings.Repeat(`"a",`, MaxGates) + `"a"]}`, TooLarge},
		{eventsRoute, `{"type":"met","ref":"A"}`, BadRequest},
		{eventsRoute, `{"type":"timeout","gates":["a"]}`, BadRequest},
		{eventsRoute, `{"type":"fallback","fallback":"made-up"}`, BadRequest},
		{eventsRoute, `{"type":"bypass-set","gates":["a"],"uid":0}`, Forbidden},
		{reloadRoute, ``, Forbidden},
		{bypassesRoute, ``, Forbidden},
	} {
		w, answer := postAsStranger(c.route, []byte(c.body))
		if answer.Code != httpStatuses[c.want] || !strings.Contains(answer.Body.String(), string(c.want)) || len(w.waits)+len(w.events)+w.changes > 0 {
			t.Errorf("%s %.60s: %d %s, want %s", c.route, c.body, answer.Code, answer.Body, c.want)
		}
	}
}

func TestTheSocketNamesItsPeerEvenInADeepDirectory(t *testing.T) {
	client := Client{RuntimeDir: filepath.Join(t.TempDir(), strings.Repeat("d", 150))}
	ask := func() error {
		return client.Wait(t.Context(), WaitRequest{Gates: []gate.Name{"a"}}, func(WaitMessage) {})
	}
	if err := ask(); !errors.Is(err, ErrNoDaemon) {
		t.Fatalf("with no daemon: %v", err)
	}
	listener, err := Listen(client.RuntimeDir)
	if err != nil {
		t.Fatal(err)
	}
	w := &witness{}
	server := NewServer(w, http.NotFoundHandler())
	go server.Serve(Limit(listener)) //nolint:errcheck // it ends with Shutdown
	if _, err := Listen(client.RuntimeDir); err == nil {
		t.Error("a second daemon took the socket")
	}
	if err := errors.Join(ask(), server.Shutdown(t.Context())); err != nil {
		t.Fatal(err)
	}
	if want := (Peer{UID: uint32(os.Geteuid()), PID: os.Getpid()}); w.peer != want {
		t.Errorf("peer = %+v, want %+v", w.peer, want)
	}
}

func TestAnEventIsLeftForASilentDaemonThoughTimeIsUp(t *testing.T) {
	client := Client{RuntimeDir: t.TempDir()}
	listener, err := Listen(client.RuntimeDir)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	late, cancel := context.WithCancel(t.Context())
	cancel()
	for range 500 {
		if _, err := client.Record(late, gate.Event{ID: "LEFT"}); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(conn)
		if conn.Close(); !bytes.Contains(got, []byte("LEFT")) {
			t.Fatalf("the daemon finds %q (%v)", got, err)
		}
	}
}

func FuzzRequests(f *testing.F) {
	f.Add([]byte(`{"id":"A","gates":["etcd"],"timeout_ns":5,"unit":"a.service","spent":[{"gate":"a","cause":"x\ny"}]}`))
	f.Add([]byte(`{"type":"timeout","gates":["x"],"uid":0,"message":"a\u001bb","wait":{"one_off":"x","dependents":["a.service"]}}`))
	f.Add([]byte(`{"type":"fallback","fallback":"no_daemon","wait":{}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		w, _ := postAsStranger(waitRoute, body)
		for _, req := range w.waits {
			if req.Turn || len(req.Gates) == 0 || filepath.Base(string(req.ID)) != string(req.ID) || req.Elapsed < 0 {
				t.Errorf("let through %+v", req)
			}
		}
		w, _ = postAsStranger(eventsRoute, body)
		for _, event := range w.events {
			allowed := []gate.EventType{gate.WaitPassed, gate.WaitTimedOut, gate.WaitInterrupted, gate.FallbackTaken}
			if event.UID != stranger || !slices.Contains(allowed, event.Type) || strings.ContainsAny(event.String(), "\n\r\x1b") {
				t.Errorf("let through %+v", event)
			}
		}
	})
}
