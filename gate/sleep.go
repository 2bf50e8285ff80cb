package gate

import (
	"context"
	"time"
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Go runs work on a goroutine of its own, until ctx ends or stop is called.
func Go(ctx context.Context, work func(context.Context)) (stop context.CancelFunc) {
	ctx, stop = context.WithCancel(ctx)
	go work(ctx)
	return stop
}
