package systemd

import (
	"context"
	"time"
)

// evidenceLimit is how long after awaitOpen returned a unit may be started on its word.
const evidenceLimit = 5 * time.Second

// An opening runs awaitOpen in the background, one call at a time.
type opening struct {
	await  func(context.Context) error
	result chan error // nil unless a call is running
	cancel context.CancelFunc
	opened time.Time
}

// justOpened reports whether the gates were open a moment ago, and if not begins to wait for that.
func (o *opening) justOpened(ctx context.Context) bool {
	if time.Since(o.opened) < evidenceLimit {
		return true
	}
	if o.result == nil {
		result := make(chan error, 1)
		ctx, o.cancel = context.WithCancel(ctx)
		o.result = result
		go func() { result <- o.await(ctx) }()
	}
	return false
}

func (o *opening) ended(err error) error {
	o.cancel()
	o.result = nil
	if err == nil {
		o.opened = time.Now()
	}
	return err
}

func (o *opening) forget() {
	if o.result != nil {
		o.cancel()
		<-o.result
	}
	o.result, o.opened = nil, time.Time{}
}
