package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"readygate/gate"
	"readygate/probes/endpoint"
)

const (
	// headStart is how long the member that last worked is asked alone.
	headStart = 100 * time.Millisecond
	// lookAgainAfter is the pause between looks at a member within one run.
	lookAgainAfter = 200 * time.Millisecond
)

// A finding is what is known of a member so far.
type finding struct {
	member *member
	read   reading
	fault  error // until done, what it is if the present step never ends
	done   bool
}

// survey asks the members at once, and returns one that is part of a quorum, if enough of them are.
// While one keeps it waiting it asks the others again, so that a hung member hides no recovery.
func (e *Probe) survey(ctx context.Context, login login, preferred *member) (finding, error) {
	var looking sync.WaitGroup
	defer looking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	news, over := make(chan finding), make(chan struct{})
	defer close(over)
	tell := func(f finding) {
		select {
		case news <- f:
		case <-over:
		}
	}
	findings := make([]finding, len(e.members))
	ask := func(which func(*member) bool) {
		for i, m := range e.members {
			if findings[i].member == nil && which(m) {
				findings[i] = finding{member: m, fault: errConnecting}
				looking.Go(func() { e.keepLooking(ctx, login, m, tell) })
			}
		}
	}
	all, anyone := e.Require == "all", func(*member) bool { return true }
	ask(func(m *member) bool { return all || preferred == nil || m == preferred })
	pause := time.NewTicker(headStart)
	defer pause.Stop()
	for slices.ContainsFunc(findings, func(f finding) bool { return !f.done }) {
		gate.Doing(ctx, "waiting for "+describe(findings))
		select {
		case f := <-news:
			if findings[slices.Index(e.members, f.member)] = f; f.done && f.fault == nil && !all {
				return f, nil
			} else if f.done {
				ask(anyone)
			}
		case <-pause.C:
			if ask(anyone); mostHaveNoLeader(findings) {
				return finding{}, errors.New(describe(findings))
			}
		}
	}
	return findings[0], judge(findings)
}

// keepLooking tells each step of the first look at m, and then only how later looks end.
func (e *Probe) keepLooking(ctx context.Context, login login, m *member, tell func(finding)) {
	step := func(fault error) { tell(finding{member: m, fault: fault}) }
	for first := true; ; first, step = false, noStep {
		read, err := m.examine(ctx, login, step)
		if err == nil && !e.Write {
			err = e.inTime("a linearizable read", read.took)
		}
		if err == nil && (e.Require == "all" || !e.Write) {
			read.leader, err = m.askStatus(ctx)
		}
		// A dial or etcd may meet the deadline before ctx's timer does.
		deadline, limited := ctx.Deadline()
		if err == nil || first || ctx.Err() == nil && (!limited || time.Until(deadline) > 0) {
			tell(finding{m, read, err, true})
		}
		if err == nil || e.Require == "all" || !gate.Sleep(ctx, lookAgainAfter) {
			return
		}
	}
}

// judge returns nil if every member works, in one and the same cluster.
func judge(findings []finding) error {
	switch {
	case !slices.ContainsFunc(findings, func(f finding) bool { return !errors.Is(f.fault, endpoint.ErrRefused) }):
		return gate.Cheap(errors.New(describe(findings)))
	case slices.ContainsFunc(findings, func(f finding) bool { return f.fault != nil }):
		return errors.New(describe(findings))
	}
	first := findings[0]
	for _, f := range findings {
		if f.read.cluster != first.read.cluster {
			return fmt.Errorf("etcd %s and %s are members of different clusters, want one", first.member.url, f.member.url)
		}
		if a, b := first.read.leader, f.read.leader; a != 0 && b != 0 && a != b {
			return fmt.Errorf("etcd %s and %s have one cluster id but two leaders, %x and %x: %w", first.member.url, f.member.url, a, b, errSplit)
		}
	}
	return nil
}

// mostHaveNoLeader reports whether it is no use to wait for members that hang.
func mostHaveNoLeader(findings []finding) bool {
	leaderless := 0
	for _, f := range findings {
		if errors.Is(f.fault, errNoLeader) {
			leaderless++
		} else if errors.Is(f.fault, errReadHangs) || errors.Is(f.fault, errLoginHangs) {
			return false // this one has a leader
		}
	}
	return 2*leaderless > len(findings)
}

// describe names the members that have the same fault together.
func describe(findings []finding) string {
	var faults []string
	urls := map[string][]string{}
	for _, f := range findings {
		if f.fault == nil {
			continue
		}
		fault := f.fault.Error()
		if urls[fault] == nil {
			faults = append(faults, fault)
		}
		urls[fault] = append(urls[fault], f.member.url.String())
	}
	for i, fault := range faults {
		faults[i] = strings.Join(urls[fault], ", ") + ": " + fault
	}
	return "etcd " + strings.Join(faults, "; ")
}
