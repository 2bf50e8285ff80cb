package gate

import (
	"context"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Await(ctx, d) }

// Go runs work on a goroutine of its own, until ctx ends or stop is called.
func Go(ctx context.Context, work func(context.Context)) (stop context.CancelFunc) {
	ctx, stop = context.WithCancel(ctx)
	go work(ctx)
	return stop
}

// A Signal wakes one goroutine. It is not lost if that is busy, and several count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise does not block.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await returns when s is raised or d has passed, or with false when ctx ends.
func (s Signal) Await(ctx context.Context, d time.Duration) bool {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
		return false
	}
	return true
}
