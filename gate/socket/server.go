package socket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"readygate/gate"
	"readygate/gate/record"
)

const (
	maxBody   = 128 << 10
	maxHeader = 32 << 10
	// stallTimeout is how long a client may take to send its request or to take a line.
	stallTimeout = 5 * time.Second
	// clusterTimeout leaves room for a look at gates and at a cluster that hangs.
	clusterTimeout = time.Minute
)

// A Service is the daemon as the socket sees it. Requests reach it checked.
type Service interface {
	// Wait sends the lines of the answer; send fails once the client is gone.
	// An error after the first only closes the connection, and the client asks again.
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
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	for route, handle := range map[string]func(call) (any, error){
		waitRoute: call.wait, statusRoute: call.status, clusterRoute: call.cluster, unmetRoute: call.unmet,
		eventsRoute: call.record, reloadRoute: call.reload, bypassesRoute: call.reloadBypasses,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			peer := r.Context().Value(peerKey{}).(Peer)
			w.Header().Set("Content-Type", "application/json")
			document, err := handle(call{service, w, r, peer})
			if err != nil {
				refusal := refusalOf(err)
				w.WriteHeader(httpStatuses[refusal.Code])
				document = refusal
			}
			if document != nil {
				_ = reply(w, peer, document) // a client that has gone needs no answer
			}
		})
	}
	return &http.Server{
		Handler: mux, MaxHeaderBytes: maxHeader,
		ReadTimeout: stallTimeout, WriteTimeout: 2 * stallTimeout, IdleTimeout: stallTimeout,
		ErrorLog: log.New(io.Discard, "", 0), // a user's malformed requests are not for the journal
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, conn.(*peerConn).peer)
		},
	}
}

// A call is one request. The method for its route returns the document to answer with, or why it will not.
type call struct {
	service Service
	w       http.ResponseWriter
	r       *http.Request
	peer    Peer
}

// refusalOf takes an error with no code for a bad request.
func refusalOf(err error) *Error {
	if unknown, ok := errors.AsType[*gate.UnknownGateError](err); ok {
		return &Error{Code: UnknownGate, Message: err.Error(), Gate: unknown.Name, Known: unknown.Known}
	}
	refusal, _ := errors.AsType[*Error](err)
	return cmp.Or(refusal, Errorf(BadRequest, "%v", err))
}

// reply writes a line of JSON. It is the one way out of the socket, so it hides secrets from all but root.
func reply(w io.Writer, peer Peer, document any) error {
	line, err := json.Marshal(document)
	if !record.Privileged(peer.UID) {
		line = gate.PublicJSON(line)
	}
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// readBody returns the request's document, once clean has accepted it.
func readBody[T any](c call, clean func(*T) error) (document T, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return document, Errorf(TooLarge, "the request is larger than %d KiB", maxBody>>10)
	}
	if err = cmp.Or(err, json.Unmarshal(body, &document)); err == nil && clean != nil {
		err = clean(&document)
	}
	return document, err
}

// wait answers with a stream, and so returns no document.
func (c call) wait() (any, error) {
	req, err := readBody(c, cleanWait)
	if err != nil {
		return nil, err
	}
	if req.Turn && !record.Privileged(c.peer.UID) {
		return nil, Errorf(Forbidden, "only root may take a turn")
	}
	ctx, gone := context.WithCancelCause(c.r.Context())
	defer gone(nil)
	s := &stream{call: c, gone: gone, req: req, began: time.Now().Add(-req.Elapsed)}
	defer s.end()
	return nil, c.service.Wait(ctx, c.peer, req, s.send)
}

func (c call) status() (any, error) {
	query := c.r.URL.Query()
	req := StatusRequest{Config: query.Get("config")}
	for _, name := range query["gate"] {
		req.Gates = append(req.Gates, gate.Name(name))
	}
	if err := check("gate", isName, req.Gates...); err != nil {
		return nil, err
	}
	status, err := c.service.Status(c.r.Context(), req)
	status.Unmet = record.UnmetFor(c.peer.UID, status.Unmet)
	return status, err
}

func (c call) cluster() (any, error) {
	req, err := readBody[ClusterRequest](c, nil)
	if err = cmp.Or(err, http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(clusterTimeout+stallTimeout))); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), clusterTimeout)
	defer cancel()
	return c.service.Cluster(ctx, req)
}

func (c call) unmet() (any, error) { return record.UnmetFor(c.peer.UID, c.service.Unmet()), nil }

func (c call) record() (any, error) {
	event, err := readBody(c, cleanEvent)
	if err != nil {
		return nil, err
	}
	if event.UID = c.peer.UID; isRootsAlone(event.Type) && event.UID != 0 {
		return nil, Errorf(Forbidden, "only root may report a %q event", event.Type)
	}
	return c.service.Record(c.r.Context(), c.peer, event), nil
}

func (c call) reload() (any, error) {
	if !record.Privileged(c.peer.UID) {
		return nil, Errorf(Forbidden, "only root may reload the daemon")
	}
	if err := c.service.Reload(); err != nil {
		return nil, &Error{Code: BadConfig, Message: err.Error()}
	}
	return struct{}{}, nil
}

func (c call) reloadBypasses() (any, error) {
	if c.peer.UID != 0 {
		return nil, Errorf(Forbidden, "only root may bypass a gate")
	}
	c.service.ReloadBypasses()
	return struct{}{}, nil
}
