package cli

import (
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

// stderrTimeout is how long a wait lets a full pipe, or a terminal after ^S, hold it up.
const stderrTimeout = 2 * time.Second

// A droppingWriter drops what its reader does not take in time, so that a
// wait meets its deadline whatever becomes of its output.
type droppingWriter struct {
	out io.Writer

	mu    sync.Mutex    // orders writes, and guards stuck
	stuck chan struct{} // closed when the write that was given up on returns
}

func (w *droppingWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stuck != nil {
		select {
		case <-w.stuck:
			w.stuck = nil
		default:
			return 0, os.ErrDeadlineExceeded
		}
	}
	done, own := make(chan struct{}), slices.Clone(text)
	var n int
	var err error
	go func() {
		n, err = w.out.Write(own)
		close(done)
	}()
	select {
	case <-done:
		return n, err
	case <-time.After(stderrTimeout):
		w.stuck = done
		return 0, os.ErrDeadlineExceeded
	}
}
