package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"readygate/cmd/readygate/internal/host"
	"readygate/gate"
	"readygate/gate/bypass"
	"readygate/gate/cluster"
	"readygate/gate/config"
	"readygate/gate/socket"
	"readygate/gate/sys"
	"readygate/probes/etcd"
	"readygate/units/systemd"
)

// Options connect a Master to this node.
type Options struct {
	Host    *host.Host
	Paths   host.Paths
	Systemd *systemd.Manager
	Record  func(gate.Event)
	// Manifest, if set, is judged in place of its pod's own.
	Manifest *Manifest
}

// NewMaster returns this node under the config that its host has. The error says what that config lacks.
func NewMaster(opts Options) (Master, error) {
	if m := opts.Manifest; m != nil {
		if err := opts.Host.StandIn(m.pod, m.file); err != nil {
			return Master{}, err
		}
	}
	hostname, err := os.Hostname()
	here := &thisNode{Options: opts, hostname: hostname}
	return Master{
		Node: here, Store: etcdStore{here},
		Claims: Claims(filepath.Join(opts.Paths.RuntimeDir, "guards")), Hostname: hostname, Boot: sys.BootID(), Record: opts.Record,
	}, cmp.Or(here.adoptConfig(), err)
}

// thisNode is the real Node. It is not for concurrent use.
type thisNode struct {
	Options
	config   *config.Config
	cluster  *etcd.Cluster
	hostname string
}

// adoptConfig goes over to the config that the host has now.
func (n *thisNode) adoptConfig() error {
	cfg, refused := n.Host.Config()
	if cfg == nil {
		return socket.Errorf(socket.BadConfig, "there is no config: %v", refused)
	}
	others, err := etcd.NewCluster(cfg.Cluster, cfg.Gates)
	if err != nil {
		return &socket.Error{Code: socket.BadConfig, Message: err.Error()}
	}
	n.config, n.cluster = cfg, others
	return nil
}

// Plan takes up what has been edited since the last call, as by the guarded command.
func (n *thisNode) Plan(target gate.Unit) (Plan, error) {
	n.Host.Refresh()
	if err := n.adoptConfig(); err != nil {
		return Plan{}, err
	}
	return newPlan(target, n.config.Gates, *n.config.Cluster)
}

func (n *thisNode) State(ctx context.Context, target gate.Unit) (state gate.RunState, err error) {
	if target == WholeNode {
		state.Run = string(sys.BootID())
		state.Stopping, err = n.Systemd.ShuttingDown(ctx)
	} else {
		state, err = n.Host.Runtimes.Of(target).State(ctx, target)
	}
	if errors.Is(err, systemd.ErrNoSystemd) {
		err = nil
	}
	return state, err
}

func (n *thisNode) CanStart(ctx context.Context, target gate.Unit, gates []gate.Name, limit time.Duration) error {
	isReboot := target == WholeNode // which ends every bypass
	if !isReboot && slices.ContainsFunc(n.Host.ReadBypasses(), func(b bypass.Bypass) bool { return b.Unit == target }) {
		return nil
	}
	cfg := n.config // the search may outlast this call
	if err := sys.DoWithin(sys.DiskTimeout, "the node's units and manifests", func() error { return findDanger(target, cfg, n.Manifest) }); err != nil {
		return err
	}
	return n.look(ctx, gate.Request{Gates: gates, Timeout: limit, IgnoreBypass: isReboot})
}

func (n *thisNode) Open(ctx context.Context, gates []gate.Name) error {
	return n.look(ctx, gate.Request{Gates: gates, Timeout: gate.Never, IgnoreBypass: true})
}

func (n *thisNode) look(ctx context.Context, req gate.Request) error {
	if len(req.Gates) == 0 {
		return nil
	}
	engine := n.Host.Engine
	req.Once, req.Started, req.Timeout = true, true, max(min(req.Timeout, engine.Timeout(req.Gates)), time.Millisecond)
	result, err := engine.Wait(ctx, req)
	if err != nil || result.Outcome == gate.Passed {
		return err
	}
	if g, _ := engine.Gate(result.Cause.Gate); g.ProvidedBy != "" {
		// "Connection refused" says less than the program's own reason for not listening.
		if state, _ := n.State(ctx, g.ProvidedBy); state.Run == "" && state.LastError != "" {
			return fmt.Errorf("%w; %w", lastError(g.ProvidedBy, state), closedError{result})
		}
	}
	return closedError{result}
}

// A closedError is a look that did not find a gate open.
type closedError struct{ gate.Result }

func (e closedError) Error() string { return fmt.Sprintf("gate %q: %s", e.Cause.Gate, e.Cause.Cause) }

// isUnfinished reports whether a look ran out of time before any check had failed.
func isUnfinished(err error) bool {
	closed, ok := errors.AsType[closedError](err)
	fails := func(c gate.CheckStatus) bool { return c.State == gate.Failing && !c.Advisory && !c.StartOnly }
	return ok && !slices.ContainsFunc(closed.Gates, func(g gate.Status) bool { return slices.ContainsFunc(g.Checks, fails) })
}

const memoryVersion = 1

// A memory is what a quorum last said. With only its own member's endpoint, a
// master has no other way to find the rest while that member is down.
type memory struct {
	Version int              `json:"version"`
	Members []cluster.Listed `json:"members"`
	Cluster cluster.ID       `json:"cluster,omitzero"`
	Own     cluster.ID       `json:"own,omitzero"`
}

func (n *thisNode) Observe(ctx context.Context) cluster.Report {
	path := filepath.Join(n.Paths.StateDir, "cluster-members.json")
	last, err := sys.Within(sys.DiskGlance, path, func() (memory, error) { return sys.ReadJSON[memory](path) })
	if err != nil || last.Version != memoryVersion {
		last = memory{}
	}
	seen := n.cluster.Observe(ctx, n.hostname, last.Members)
	seen.WasCluster, seen.WasMember = last.Cluster, last.Own
	report := cluster.Judge(seen)
	own, _ := report.OwnMember()
	now := memory{memoryVersion, report.List, report.Cluster, cmp.Or(own.ID, last.Own)}
	if report.List != nil && !report.Split && !reflect.DeepEqual(now, last) {
		// The next observation tries again, and only root can.
		_ = sys.DoWithin(sys.DiskGlance, path, func() error { return sys.WriteJSON(path, now, 0o644) })
	}
	return report
}

// CanSpareOtherClusters finds them by the gates that have an etcd check.
func (n *thisNode) CanSpareOtherClusters(ctx context.Context, plan Plan, main cluster.ID) error {
	for _, name := range plan.MayClose {
		other, err := etcd.NewCluster(&cluster.Config{Etcd: name}, n.config.Gates)
		if err != nil {
			continue // it has no etcd check
		}
		report := cluster.Judge(other.Observe(ctx, n.hostname, nil))
		if _, isMember := report.OwnMember(); !isMember || report.Cluster == main {
			continue
		}
		if err := report.CanSpare(cluster.Parts{Member: true}); err != nil {
			return fmt.Errorf("in the etcd of gate %q, %w", name, err)
		}
	}
	return nil
}
