package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"readygate/gate"
	"readygate/gate/api"
	"readygate/gate/boot"
	"readygate/gate/bypass"
	"readygate/gate/cluster"
	"readygate/gate/config"
	"readygate/gate/disk"
	"readygate/gate/host"
	"readygate/probes"
	"readygate/units/systemd"
)

// Options connect a Master to this node.
type Options struct {
	Host    *host.Host
	Paths   host.Paths
	Systemd *systemd.Manager
	Record  func(gate.Event)
}

// NewMaster returns this node under the config that its host has now. The error says what that config lacks.
func NewMaster(opts Options) (Master, error) {
	cfg, refused := opts.Host.Config()
	if cfg == nil {
		return Master{}, api.Errorf(api.BadConfig, "there is no config: %v", refused)
	}
	others, err := probes.NewCluster(cfg.Cluster, cfg.Gates)
	if err != nil {
		return Master{}, &api.Error{Code: api.BadConfig, Message: err.Error()}
	}
	hostname, err := os.Hostname()
	return Master{
		Node: &thisNode{Options: opts, config: cfg, cluster: others, hostname: hostname}, Store: etcdStore{others},
		Claims: Claims(filepath.Join(opts.Paths.RuntimeDir, "guards")), Hostname: hostname, Boot: boot.ID(), Record: opts.Record,
	}, err
}

type thisNode struct {
	Options
	config   *config.Config
	cluster  *probes.Cluster
	hostname string
}

func (n *thisNode) Plan(target gate.Unit) (Plan, error) {
	return newPlan(target, n.config.Gates, *n.config.Cluster)
}

func (n *thisNode) State(ctx context.Context, target gate.Unit) (state gate.RunState, err error) {
	if target == WholeNode {
		state.Run = string(boot.ID())
		state.Stopping, err = n.Systemd.ShuttingDown(ctx)
	} else {
		state, err = n.Host.Runtimes.Of(target).State(ctx, target)
	}
	if errors.Is(err, systemd.ErrNoSystemd) {
		err = nil
	}
	return state, err
}

func (n *thisNode) Open(ctx context.Context, gates []gate.Name, start gate.Unit) error {
	ignoreBypass := start == ""
	if len(gates) == 0 || !ignoreBypass && slices.ContainsFunc(n.Host.ReadBypasses(), func(b bypass.Bypass) bool { return b.Unit == start }) {
		return nil
	}
	engine := n.Host.Engine
	result, err := engine.Wait(ctx, gate.Request{Gates: gates, Timeout: engine.Timeout(gates), Once: true, Started: true, IgnoreBypass: ignoreBypass})
	if err != nil || result.Outcome == gate.Passed {
		return err
	}
	return closedError{result}
}

// A closedError is a look that found a gate closed.
type closedError struct{ gate.Result }

func (e closedError) Error() string { return fmt.Sprintf("gate %q: %s", e.Cause.Gate, e.Cause.Cause) }

const membersVersion = 1

// A memberList is the last list that a quorum gave. With only its own member's
// endpoint, a master has no other way to find the rest while that member is down.
type memberList struct {
	Version int              `json:"version"`
	Members []cluster.Listed `json:"members"`
}

func (n *thisNode) Observe(ctx context.Context) cluster.Report {
	path := filepath.Join(n.Paths.StateDir, "cluster-members.json")
	stored, err := disk.Within(disk.Glance, path, func() (memberList, error) { return disk.ReadJSON[memberList](path) })
	if err != nil || stored.Version != membersVersion {
		stored.Members = nil
	}
	report := cluster.Judge(n.cluster.Observe(ctx, n.hostname, stored.Members))
	if report.List != nil && !report.Split && !reflect.DeepEqual(report.List, stored.Members) {
		// The next observation tries again, and only root can.
		_ = disk.DoWithin(disk.Glance, path, func() error { return disk.WriteJSON(path, memberList{membersVersion, report.List}, 0o644) })
	}
	return report
}
