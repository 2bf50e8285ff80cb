package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
)

const (
	hedgeAfter     = 500 * time.Millisecond
	attemptTimeout = 5 * time.Second
	maxAttempts    = 3 // in flight at once
)

// ask repeats a request, which must be safe to repeat, until etcd gives a
// definite answer or ctx ends. The client takes the members in rotation, so a
// second attempt beside a slow one gets past a member that hangs.
func ask[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	answers := make(chan answer, maxAttempts)
	next := time.NewTimer(0)
	defer next.Stop()
	trouble := "etcd does not answer"
	for inFlight := 0; ; {
		select {
		case <-next.C:
			next.Reset(hedgeAfter)
			if inFlight == maxAttempts {
				continue
			}
			inFlight++
			go func() {
				ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
				defer cancel()
				value, err := request(ctx)
				answers <- answer{value, err}
			}()
		case a := <-answers:
			inFlight--
			if definite, err := classify(a.err); definite {
				return a.value, err
			}
			if said, ok := errors.AsType[rpctypes.EtcdError](a.err); ok {
				trouble = said.Error()
			}
		case <-ctx.Done():
			var none T
			return none, fmt.Errorf("%s: %w", trouble, ctx.Err())
		}
	}
}

// classify reports whether asking again would give the same answer, and translates it.
func classify(err error) (definite bool, _ error) {
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		return true, ErrFull
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return true, ErrExpired
	}
	if said, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		switch said.Code() {
		case codes.PermissionDenied, codes.InvalidArgument, codes.DataLoss:
			return true, err
		}
	}
	return false, err
}
