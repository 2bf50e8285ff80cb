package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/boot"
	"readygate/gate/history"
)

const (
	maxBody   = 128 << 10
	maxHeader = 32 << 10
	// stallTimeout is how long a client may take to send its request or to take a line.
	stallTimeout = 5 * time.Second
)

// A Service is the daemon as the socket sees it. Requests reach it checked.
type Service interface {
	// Wait sends the lines of the answer; send fails once the client is gone.
	// An error, if any, comes before the first.
	Wait(ctx context.Context, peer Peer, req WaitRequest, send func(WaitMessage) error) error
	Status(ctx context.Context, req StatusRequest) (Status, error)
	Cluster(ctx context.Context, req ClusterRequest) (ClusterAnswer, error)
	Unmet() []gate.Event
	Record(ctx context.Context, peer Peer, event gate.Event) Receipt
	Reload() error
	ReloadBypasses()
	// Stalled blocks or fails if the engine is not making progress.
	Stalled() error
}

type peerKey struct{}

// NewServer returns a server for a listener from Limit.
func NewServer(service Service, metrics http.Handler) *http.Server {
	h := handlers{service}
	mux := http.NewServeMux()
	mux.Handle("POST "+waitRoute, route(h.wait))
	mux.Handle("GET "+statusRoute, route(h.status))
	mux.Handle("POST "+clusterRoute, route(h.cluster))
	mux.Handle("GET "+unmetRoute, route(h.unmet))
	mux.Handle("POST "+eventsRoute, route(h.record))
	mux.Handle("POST "+reloadRoute, route(h.reload))
	mux.Handle("POST "+bypassesRoute, route(h.reloadBypasses))
	mux.Handle("GET /metrics", metrics)
	return &http.Server{
		Handler: mux, MaxHeaderBytes: maxHeader,
		ReadTimeout: stallTimeout, WriteTimeout: 2 * stallTimeout, IdleTimeout: stallTimeout,
		ErrorLog: log.New(io.Discard, "", 0), // a user's malformed requests are not for the journal
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if c, ok := conn.(*peerConn); ok {
				return context.WithValue(ctx, peerKey{}, c.peer)
			}
			return ctx
		},
	}
}

type handlers struct{ service Service }

// A route answers a request, or returns why it will not.
type route func(w http.ResponseWriter, r *http.Request, peer Peer) error

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var err error = Errorf(Forbidden, "the caller is unknown")
	if peer, ok := r.Context().Value(peerKey{}).(Peer); ok {
		err = handle(w, r, peer)
	}
	if err == nil {
		return
	}
	answer, ok := errors.AsType[*Error](err)
	if unknown, isUnknown := errors.AsType[*gate.UnknownGateError](err); isUnknown {
		answer = &Error{Code: UnknownGate, Message: err.Error(), Gate: unknown.Name, Known: unknown.Known}
	} else if !ok {
		answer = Errorf(BadRequest, "%v", err)
	}
	w.WriteHeader(answer.Code.httpStatus())
	reply(w, answer)
}

func reply[T any](w io.Writer, document T) {
	_ = json.NewEncoder(w).Encode(document) // a client that has gone needs no answer
}

func readBody[T any](w http.ResponseWriter, r *http.Request) (T, error) {
	var document T
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return document, Errorf(TooLarge, "the request is larger than %d KiB", maxBody>>10)
	}
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	return document, err
}

func (h handlers) wait(w http.ResponseWriter, r *http.Request, peer Peer) error {
	req, err := readBody[WaitRequest](w, r)
	if err == nil {
		err = req.clean()
	}
	if err != nil {
		return err
	}
	if req.Turn && !history.Privileged(peer.UID) {
		return Errorf(Forbidden, "only root may take a turn")
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	s := &stream{writer: w, control: http.NewResponseController(w), broken: cancel, stalled: h.service.Stalled, began: time.Now().Add(-req.Elapsed)}
	defer s.end()
	return h.service.Wait(ctx, peer, req, s.send)
}

// A stream writes the lines of a wait, and heartbeats between them.
type stream struct {
	writer  io.Writer
	control *http.ResponseController
	broken  func()
	stalled func() error
	began   time.Time

	mu      sync.Mutex // guards the writer and the rest
	timeout time.Duration
	beat    *time.Timer
	ended   bool
}

func (s *stream) send(message WaitMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return net.ErrClosed
	}
	// Beats come closer again near the deadline, so that a client that loses
	// its daemon has time left to run the checks itself.
	s.timeout = cmp.Or(s.timeout, message.Timeout)
	elapsed := time.Since(s.began)
	message.Next, message.Uptime = gate.Backstop(min(elapsed, (s.timeout-elapsed)/2)), boot.Uptime()
	if s.beat == nil {
		s.beat = time.AfterFunc(message.Next, s.heartbeat)
	} else {
		s.beat.Reset(message.Next)
	}
	err := errors.Join(s.control.SetWriteDeadline(time.Now().Add(stallTimeout)), json.NewEncoder(s.writer).Encode(message), s.control.Flush())
	if err != nil {
		s.broken()
	}
	return err
}

// heartbeat vouches for the engine, so a client leaves a daemon whose engine is stuck.
func (s *stream) heartbeat() {
	if s.stalled() == nil {
		_ = s.send(WaitMessage{}) // send has dealt with a failure
	}
}

func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	if s.beat != nil {
		s.beat.Stop()
	}
}

func (h handlers) status(w http.ResponseWriter, r *http.Request, _ Peer) error {
	query := r.URL.Query()
	req := StatusRequest{Config: query.Get("config")}
	for _, name := range query["gate"] {
		req.Gates = append(req.Gates, gate.Name(name))
	}
	if err := checkNames(req.Gates); err != nil {
		return err
	}
	status, err := h.service.Status(r.Context(), req)
	if err == nil {
		reply(w, status)
	}
	return err
}

func (h handlers) unmet(w http.ResponseWriter, _ *http.Request, _ Peer) error {
	reply(w, h.service.Unmet())
	return nil
}

func (h handlers) record(w http.ResponseWriter, r *http.Request, peer Peer) error {
	event, err := readBody[gate.Event](w, r)
	if err == nil {
		err = cleanEvent(&event)
	}
	if err != nil {
		return err
	}
	if (event.Type == gate.BypassSet || event.Type == gate.BypassEnded) && peer.UID != 0 {
		return Errorf(Forbidden, "only root may bypass a gate")
	}
	if event.Type.OfGuard() && peer.UID != 0 {
		return Errorf(Forbidden, "only root may guard")
	}
	event.UID = peer.UID
	reply(w, h.service.Record(r.Context(), peer, event))
	return nil
}

func (h handlers) reload(w http.ResponseWriter, _ *http.Request, peer Peer) error {
	if !history.Privileged(peer.UID) {
		return Errorf(Forbidden, "only root may reload the daemon")
	}
	if err := h.service.Reload(); err != nil {
		return &Error{Code: BadConfig, Message: err.Error()}
	}
	reply(w, struct{}{})
	return nil
}

func (h handlers) reloadBypasses(w http.ResponseWriter, _ *http.Request, peer Peer) error {
	if peer.UID != 0 {
		return Errorf(Forbidden, "only root may bypass a gate")
	}
	h.service.ReloadBypasses()
	reply(w, struct{}{})
	return nil
}
