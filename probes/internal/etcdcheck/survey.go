package etcdcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"readygate/gate"
)

// A survey is one run's look at the members, all at once.
type survey struct {
	*Cluster
	login   Login
	results chan result
	looking sync.WaitGroup

	// Only the goroutine of the run touches these.
	pending  []bool
	looks    []int
	lookedAt []time.Time
	readings []reading

	mu       sync.Mutex // guards findings
	findings []error    // by member; nil if it works or has not been asked
}

type result struct {
	member int
	read   reading
	err    error
}

// survey returns a member that is part of a quorum, if enough of them are.
func (c *Cluster) survey(ctx context.Context, login Login, preferred int) (int, reading, error) {
	n := len(c.members)
	s := &survey{
		Cluster: c, login: login, results: make(chan result, n),
		pending: make([]bool, n), looks: make([]int, n), lookedAt: make([]time.Time, n),
		readings: make([]reading, n), findings: make([]error, n),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer s.looking.Wait()
	defer cancel()
	var chosen int
	var err error
	if c.options.All {
		chosen, err = s.requireAll(ctx)
	} else {
		chosen, err = s.requireAny(ctx, preferred)
	}
	return chosen, s.readings[chosen], err
}

// requireAny returns the first member to answer well. While one keeps it
// waiting it asks the others again, so that a hung member hides no recovery.
func (s *survey) requireAny(ctx context.Context, preferred int) (int, error) {
	if preferred >= 0 {
		s.look(ctx, preferred)
	} else {
		s.lookAtRest(ctx)
	}
	again := time.NewTicker(headStart)
	defer again.Stop()
	for slices.Contains(s.pending, true) {
		select {
		case r := <-s.results:
			if s.record(r); r.err == nil {
				return r.member, nil
			}
			if preferred >= 0 {
				preferred = -1
				s.lookAtRest(ctx)
			}
		case <-again.C:
			if s.mostHaveNoLeader() {
				return 0, s.failure()
			}
			if s.someoneHangs() {
				preferred = -1
				s.lookAtRest(ctx)
			}
		}
	}
	return 0, s.failure()
}

func (s *survey) requireAll(ctx context.Context) (int, error) {
	s.lookAtRest(ctx)
	again := time.NewTicker(headStart)
	defer again.Stop()
	for slices.Contains(s.pending, true) {
		select {
		case r := <-s.results:
			s.record(r)
		case <-again.C:
			if s.mostHaveNoLeader() {
				return 0, s.failure()
			}
		}
	}
	if err := s.failure(); err != nil {
		return 0, err
	}
	for i, read := range s.readings {
		if read.cluster != s.readings[0].cluster {
			return 0, fmt.Errorf("etcd %s and %s are members of different clusters, want one", s.members[0].url, s.members[i].url)
		}
		if first := s.readings[0].leader; first != 0 && read.leader != 0 && read.leader != first {
			return 0, splitError{s.members[0].url, s.members[i].url, first, read.leader}
		}
	}
	return 0, nil
}

// someoneHangs reports whether a first look is still going on.
func (s *survey) someoneHangs() bool {
	for i, pending := range s.pending {
		if pending && s.looks[i] == 1 {
			return true
		}
	}
	return false
}

func (s *survey) lookAtRest(ctx context.Context) {
	for i := range s.members {
		if !s.pending[i] && (s.looks[i] == 0 || ctx.Err() == nil && time.Since(s.lookedAt[i]) >= lookAgainAfter) {
			s.look(ctx, i)
		}
	}
}

func (s *survey) look(ctx context.Context, i int) {
	s.pending[i], s.lookedAt[i] = true, time.Now()
	s.looks[i]++
	// A second look leaves the first one's finding until it has its own.
	step := func(error) {}
	first := s.looks[i] == 1
	if first {
		step = func(finding error) { s.note(ctx, i, finding) }
		step(errConnecting)
	}
	s.looking.Go(func() {
		read, err := s.members[i].examine(ctx, s.login, step)
		if err == nil && !s.options.Write {
			err = s.inTime("a linearizable read", read.took)
		}
		if err == nil && (s.options.All || !s.options.Write) {
			read.leader, err = s.members[i].askStatus(ctx)
		}
		if err == nil || first || !ended(ctx) {
			s.note(ctx, i, err)
		}
		s.results <- result{i, read, err}
	})
}

// ended does not wait for ctx's timer, since a dial or etcd may meet the deadline first.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) <= 0
}

func (s *survey) record(r result) { s.pending[r.member], s.readings[r.member] = false, r.read }

func (s *survey) note(ctx context.Context, i int, finding error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.findings[i] = finding
	gate.Doing(ctx, "waiting for "+s.describe())
}

// mostHaveNoLeader reports whether it is no use to wait for members that hang.
func (s *survey) mostHaveNoLeader() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	leaderless := 0
	for _, finding := range s.findings {
		if errors.Is(finding, errNoLeader) {
			leaderless++
		} else if errors.Is(finding, errReadHangs) || errors.Is(finding, errLoginHangs) {
			return false // this one has a leader
		}
	}
	return 2*leaderless > len(s.members)
}

// failure returns nil if no member has a fault.
func (s *survey) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Join(s.findings...) == nil:
		return nil
	case !slices.ContainsFunc(s.findings, func(finding error) bool { return !isRefused(finding) }):
		return gate.Cheap(errors.New(s.describe()))
	}
	return errors.New(s.describe())
}

// describe names the members that have the same fault together. Call it with mu held.
func (s *survey) describe() string {
	var faults []string
	urls := map[string][]string{}
	for i, finding := range s.findings {
		if finding == nil {
			continue
		}
		fault := finding.Error()
		if urls[fault] == nil {
			faults = append(faults, fault)
		}
		urls[fault] = append(urls[fault], s.members[i].url.String())
	}
	for i, fault := range faults {
		faults[i] = strings.Join(urls[fault], ", ") + ": " + fault
	}
	return "etcd " + strings.Join(faults, "; ")
}
