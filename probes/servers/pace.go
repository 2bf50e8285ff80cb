package servers

import (
	"context"
	"errors"
	"time"

	"readygate/gate"
	"readygate/probes/endpoint"
)

const (
	// loopbackRetry and remoteRetry follow a failure that cost next to nothing.
	loopbackRetry = 40 * time.Millisecond
	remoteRetry   = 100 * time.Millisecond
	// serverRetry follows a failure that a server had to work for.
	serverRetry = 200 * time.Millisecond
)

// localPace is for a server on this host. An event tells of a new socket file, but none of its listen call.
var localPace = gate.Pace{Retry: serverRetry, CheapRetry: loopbackRetry}

func networkPace(target gate.Endpoint) gate.Pace {
	if !endpoint.IsLoopback(target) {
		return gate.Pace{Retry: serverRetry, CheapRetry: remoteRetry}
	}
	knock := func(ctx context.Context, period time.Duration) { endpoint.Knock(ctx, target, period) }
	return gate.Pace{Retry: serverRetry, CheapRetry: loopbackRetry, Knock: knock}
}

func cheapIfRefused(err error) error {
	if errors.Is(err, endpoint.ErrRefused) {
		return gate.Cheap(err)
	}
	return err
}
