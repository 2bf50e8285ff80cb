package socket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"readygate/gate"
	"readygate/gate/sys"
)

// goodbye is written by a client that leaves a wait of its own accord, and so will record the end itself.
const goodbye = "\n"

// ErrKilled is why a wait's context ended if its client went without a goodbye.
var ErrKilled = errors.New("it was killed while waiting")

// A stream writes the lines of a wait, and heartbeats between them.
type stream struct {
	call
	gone  context.CancelCauseFunc
	began time.Time

	mu   sync.Mutex  // guards the rest
	conn net.Conn    // from the first line on
	req  WaitRequest // as its client knows it
	beat *time.Timer
}

// open takes the connection over from net/http, which would not tell a goodbye from a death.
func (s *stream) open() error {
	conn, buffered, err := http.NewResponseController(s.w).Hijack()
	if err != nil {
		return err
	}
	s.conn, s.beat = conn, time.AfterFunc(gate.Never, s.heartbeat)
	go func() {
		defer s.gone(nil)
		if buffered.Reader.Buffered() > 0 {
			return
		}
		if _, err := conn.Read(make([]byte, len(goodbye))); err != nil && !errors.Is(err, net.ErrClosed) {
			s.gone(ErrKilled)
		}
	}()
	_, err = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
	return err
}

func (s *stream) send(message WaitMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	s.req.Adopt(message)
	// Beats come closer again near the deadline, so that a client that loses
	// its daemon has time left to run the checks itself.
	elapsed := time.Since(s.began)
	message.Next, message.Uptime = gate.Backstop(min(elapsed, (s.req.Limit()-elapsed)/2)), sys.Uptime()
	err := cmp.Or(s.conn.SetWriteDeadline(time.Now().Add(stallTimeout)), reply(s.conn, s.peer, message))
	if err == nil {
		s.beat.Reset(message.Next)
	} else if errors.Is(err, os.ErrDeadlineExceeded) { // it is stopped, and will ask again
		_ = s.conn.Close()
	}
	return err
}

// heartbeat vouches for the engine, so a client leaves a daemon whose engine is stuck.
func (s *stream) heartbeat() {
	if s.service.Stalled() == nil {
		_ = s.send(WaitMessage{}) // a failure ends the wait's context
	}
}

func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		s.beat.Stop()
		_ = s.conn.Close()
	}
}
