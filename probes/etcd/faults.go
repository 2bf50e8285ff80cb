package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"readygate/probes/endpoint"
)

// What a member is found to be if the run ends during a step.
var (
	errConnecting = errors.New("no answer to the connection attempt")
	errSilent     = fmt.Errorf("%w: it hangs, or is starting and has no quorum yet", endpoint.ErrSilent)
	errLoginHangs = errors.New("answers, but a login does not finish: it is losing its quorum, or its disk is slow")
	errReadHangs  = errors.New("answers, but a linearizable read does not finish: it is losing its quorum, or its disk is slow")
	errWriteHangs = errors.New("answers, but a write does not commit: it is losing its quorum, or its disk is slow")
)

var (
	errNoLeader      = errors.New("has no leader: there is no quorum, or an election is under way")
	errLeaderChanged = errors.New("its leader has just changed, want a steady one")
	errSplit         = errors.New("the cluster is split, as after --force-new-cluster")
	errLearner       = errors.New("is a learner, which serves no clients until it is promoted")
	errCorrupt       = errors.New("reports a member whose data differs from the others' (alarm CORRUPT); replace that member, then disarm the alarm")
)

// is compares messages, since etcd's versions give some errors different codes.
func is(err error, known ...error) bool {
	return slices.ContainsFunc(known, func(k error) bool { return k.Error() == status.Convert(err).Message() })
}

// needsLogin reports whether a new token could mend err.
func needsLogin(err error) bool {
	return is(err, rpctypes.ErrUserEmpty, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision) ||
		err != nil && strings.Contains(err.Error(), "revision in header is old") // 3.4's words
}

// fromEtcd reports whether err is etcd's answer, and not the transport's.
func fromEtcd(err error) bool {
	message := status.Convert(err).Message()
	return strings.HasPrefix(message, "etcdserver: ") || strings.HasPrefix(message, "auth: ")
}

func timedOut(err error) bool {
	code := status.Code(err)
	return code == codes.DeadlineExceeded || code == codes.Canceled || is(err, context.DeadlineExceeded, context.Canceled,
		rpctypes.ErrTimeout, rpctypes.ErrTimeoutDueToLeaderFail, rpctypes.ErrTimeoutDueToConnectionLost)
}

// explain words the error of a request, which is hangs if it had no answer.
func (l login) explain(err, hangs error) error {
	switch {
	case err == nil:
		return nil
	case timedOut(err):
		return hangs
	case is(err, rpctypes.ErrNoLeader):
		return errNoLeader
	case is(err, rpctypes.ErrLeaderChanged):
		return errLeaderChanged
	case strings.HasSuffix(err.Error(), "not supported for learner"):
		return errLearner
	case is(err, rpctypes.ErrNoSpace):
		return errors.New("refuses writes: its database is full (alarm NOSPACE); compact, defragment and disarm the alarm")
	case is(err, rpctypes.ErrCorrupt):
		return errCorrupt
	case is(err, rpctypes.ErrAuthFailed):
		return l.rejected()
	case is(err, rpctypes.ErrPermissionDenied):
		access := "read"
		if errors.Is(hangs, errWriteHangs) {
			access = "write"
		}
		return fmt.Errorf("permission denied: %s may not %s %s; grant that, or set prefix to keys that it may use, such as /registry/readygate/",
			l.who(), access, l.probeKey())
	case is(err, rpctypes.ErrUserEmpty):
		return errors.New("has authentication on, and no username is given")
	case fromEtcd(err):
		return fmt.Errorf("refuses the request: %.200s", status.Convert(err).Message())
	case status.Code(err) == codes.Unavailable:
		return endpoint.ErrClosed
	}
	return fmt.Errorf("does not answer as etcd's client port does (gRPC code %v)", status.Code(err))
}

func (l login) rejected() error {
	return fmt.Errorf("authentication failed: the password is wrong, or there is no user %q", l.User)
}

func (l login) who() string {
	if l.User != "" {
		return fmt.Sprintf("user %q", l.User)
	}
	if user := l.TLS.User(); user != "" {
		return "user " + user + ", of the client certificate,"
	}
	return "an anonymous client"
}
