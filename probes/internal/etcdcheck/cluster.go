// Package etcdcheck proves that an etcd cluster commits, or says why it does not.
//
// It speaks gRPC to each member by itself, because etcd's client retries every
// fault in silence until its deadline.
package etcdcheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	"readygate/gate"
	"readygate/probes/internal/remote"
)

const (
	// steadyWithin is how close two runs must be for a new leader between them to count.
	steadyWithin = 2 * time.Second
	// headStart is how long the member that last worked is asked alone.
	headStart = 100 * time.Millisecond
	// lookAgainAfter is the pause between looks at a member within one run.
	lookAgainAfter = 200 * time.Millisecond
)

// Options say what is wanted of a cluster.
type Options struct {
	All        bool          // every member must be part of the quorum
	Write      bool          // a write must commit
	MaxLatency time.Duration // 0 for no limit
}

// A Login is who to be. A changed one makes new connections.
type Login struct {
	TLS            *remote.Credentials // nil for plain HTTP
	User, Password string
	Prefix         string // of the keys that it may use
}

// probeKey is the key that is read and would be written. It is never created.
func (l Login) probeKey() []byte { return []byte(l.Prefix + "probe") }

// A Cluster keeps connections between checks. It is not for concurrent use.
type Cluster struct {
	options   Options
	members   []*member
	preferred int // the member that the last check passed through, or -1
	lastTerm  uint64
	lastPass  time.Time
}

// New returns a cluster that has not connected yet.
func New(endpoints []*remote.URL, options Options) *Cluster {
	c := &Cluster{options: options, preferred: -1}
	for _, u := range endpoints {
		c.members = append(c.members, &member{url: u})
	}
	return c
}

// Check looks once, and sends at most one write.
func (c *Cluster) Check(ctx context.Context, login Login) error {
	preferred, lastPass := c.preferred, c.lastPass
	c.preferred, c.lastPass = -1, time.Time{}
	chosen, read, err := c.survey(ctx, login, preferred)
	if split, ok := errors.AsType[splitError](err); ok {
		// An election between two members' answers looks the same, but only once.
		if _, _, err = c.survey(ctx, login, preferred); err == nil {
			err = fmt.Errorf("etcd %s: %w", split.a, errLeaderChanged)
		}
	}
	if err != nil {
		return err
	}
	m := c.members[chosen]
	if read.term != c.lastTerm && time.Since(lastPass) < steadyWithin {
		return fmt.Errorf("etcd %s: %w", m.url, errLeaderChanged)
	}
	if c.options.Write {
		if err := c.commit(ctx, m); err != nil {
			return fmt.Errorf("etcd %s: %w", m.url, err)
		}
	}
	c.preferred, c.lastTerm, c.lastPass = chosen, read.term, time.Now()
	return nil
}

func (c *Cluster) commit(ctx context.Context, m *member) error {
	gate.Doing(ctx, fmt.Sprintf("waiting for etcd %s: %v", m.url, errWriteHangs))
	began := time.Now()
	if err := m.write(ctx); err != nil {
		return err
	}
	return c.inTime("a write", time.Since(began))
}

func (c *Cluster) inTime(request string, took time.Duration) error {
	if limit := c.options.MaxLatency; limit > 0 && took > limit {
		return tooSlow(request, took, limit)
	}
	return nil
}

// Close closes the connections. The next check makes new ones.
func (c *Cluster) Close() {
	for _, m := range c.members {
		m.close()
	}
}

func isRefused(err error) bool { return errors.Is(err, remote.ErrRefused) }
