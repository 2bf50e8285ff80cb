package etcdcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"readygate/probes/internal/remote"
)

// What a member is found to be if the run ends during a step.
var (
	errConnecting = errors.New("no answer to the connection attempt")
	errSilent     = fmt.Errorf("%w: it hangs, or is starting and has no quorum yet", remote.ErrSilent)
	errLoginHangs = errors.New("answers, but a login does not finish: it is losing its quorum, or its disk is slow")
	errReadHangs  = errors.New("answers, but a linearizable read does not finish: it is losing its quorum, or its disk is slow")
	errWriteHangs = errors.New("answers, but a write does not commit: it is losing its quorum, or its disk is slow")
)

var (
	errNoLeader      = errors.New("has no leader: there is no quorum, or an election is under way")
	errLeaderChanged = errors.New("its leader has just changed, want a steady one")
	errLearner       = errors.New("is a learner, which serves no clients until it is promoted")
	errNoSpace       = errors.New("refuses writes: its database is full (alarm NOSPACE); compact, defragment and disarm the alarm")
	errCorrupt       = errors.New("reports a member whose data differs from the others' (alarm CORRUPT); replace that member, then disarm the alarm")
)

// A splitError says that two members of one cluster id each have a quorum, under different leaders.
type splitError struct {
	a, b             *remote.URL
	leaderA, leaderB uint64
}

func (s splitError) Error() string {
	return fmt.Sprintf("etcd %s and %s have one cluster id but two leaders, %x and %x: the cluster is split, as after --force-new-cluster",
		s.a, s.b, s.leaderA, s.leaderB)
}

// is compares messages, since etcd's versions give some errors different codes.
func is(err error, known ...error) bool {
	if err == nil {
		return false
	}
	message := status.Convert(err).Message()
	return slices.ContainsFunc(known, func(k error) bool { return k.Error() == message })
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
func (l Login) explain(err, hangs error) error {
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
		return errNoSpace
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
		return remote.ErrClosed
	}
	return fmt.Errorf("does not answer as etcd's client port does (gRPC code %v)", status.Code(err))
}

func (l Login) rejected() error { return wrongPasswordError{l.User} }

type wrongPasswordError struct{ user string }

func (w wrongPasswordError) Error() string {
	return fmt.Sprintf("authentication failed: the password is wrong, or there is no user %q", w.user)
}

func (l Login) who() string {
	if l.User != "" {
		return fmt.Sprintf("user %q", l.User)
	}
	if cert, _ := l.TLS.Client(); cert != nil {
		return fmt.Sprintf("user %.64q, of the client certificate,", cert.Subject.CommonName)
	}
	return "an anonymous client"
}

// tooSlow gives only the order of magnitude, so that the cause stays the same from run to run.
func tooSlow(request string, took, limit time.Duration) error {
	magnitude := time.Millisecond
	for 10*magnitude < took {
		magnitude *= 10
	}
	if magnitude > took || magnitude < limit {
		magnitude = limit
	}
	return fmt.Errorf("is too slow: %s took over %v, want at most %v (max_latency)", request, magnitude, limit)
}
