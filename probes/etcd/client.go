package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"readygate/gate"
)

// Connect returns a new client, which the caller owns, with the check's endpoints and
// credentials. It blocks only to log in, until ctx ends. It may be called during a run.
func (e *Probe) Connect(ctx context.Context) (*clientv3.Client, error) {
	return e.connect(ctx, e.endpointURLs()...)
}

func (e *Probe) connect(ctx context.Context, endpoints ...string) (*clientv3.Client, error) {
	login, err := e.loadLogin(ctx, nil)
	if err != nil {
		return nil, err
	}
	// There is no DialTimeout, which would abandon a slow login before ctx ends, and have a busy etcd begin another.
	config := clientv3.Config{
		Endpoints: endpoints, Username: login.User, Password: login.Password,
		Logger: zap.NewNop(),
		// These take a member that hangs out of the rotation. gRPC allows no shorter time.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		MaxCallRecvMsgSize: 4 * maxResponseSize,
		DialOptions: []grpc.DialOption{
			grpc.WithNoProxy(),
			// By default the pause between attempts grows to two minutes.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	}
	if login.TLS != nil {
		config.TLS = login.TLS.Config()
		if name := config.TLS.ServerName; name != "" {
			config.DialOptions = append(config.DialOptions, grpc.WithAuthority(name))
		}
	}
	// The client lives on in its Context, which ctx may end only until then.
	life, abort := context.WithCancel(context.Background())
	config.Context = life
	keep := context.AfterFunc(ctx, abort)
	defer keep()
	for {
		client, err := clientv3.New(config)
		switch {
		case err == nil && keep():
			return client, nil
		case err == nil:
			_ = client.Close()
		case errors.Is(err, rpctypes.ErrAuthFailed):
			return nil, fmt.Errorf("etcd %s: %w", e.Subject(), login.rejected())
		case login.User == "":
			return nil, fmt.Errorf("etcd %s: %w", e.Subject(), err)
		}
		if !gate.Sleep(ctx, lookAgainAfter) {
			return nil, fmt.Errorf("etcd %s: no member answers the login: %w", e.Subject(), ctx.Err())
		}
	}
}
