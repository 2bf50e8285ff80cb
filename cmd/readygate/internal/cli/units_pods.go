package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate"
	"readygate/units/containerd"
	"readygate/units/dropin"
	"readygate/units/pod"
)

// planPods is dropin.Plan for the pods among the holds.
func (a *app) planPods(gates []gate.Gate, opts dropin.Options) ([]dropin.Change, error) {
	pods := pod.Options{Options: opts, RuntimeDir: a.paths.RuntimeDir}
	if !slices.ContainsFunc(gates, func(g gate.Gate) bool { return slices.ContainsFunc(g.Holds, gate.Unit.IsPod) }) {
		pods.Runtime, _ = containerd.Find(opts.Root) // only to find a link that is left over
		return pod.Plan(gates, pods)
	}
	node, err := survey.Read(opts.Root)
	if err != nil {
		return nil, err
	}
	if pods.Runtime, err = node.Containerd(); err != nil {
		return nil, fmt.Errorf("%w pods: %w", dropin.ErrCannotHold, err)
	}
	pods.Manifests = node.PodPath
	return pod.Plan(gates, pods)
}

// applyPods makes the changes and, on this host, puts them in force.
func (r *report) applyPods(changes []dropin.Change, root string) error {
	before, _ := pod.ReadHolds(root) // with a damaged file, the plugin holds nothing
	if err := pod.Apply(changes); err != nil || root != "" {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
	defer cancel()
	after, err := pod.ReadHolds("")
	switch {
	case err != nil:
		return err
	case len(after.Pods) > 0:
		if _, err := after.StartPlugin(ctx); !errors.Is(err, pod.ErrNoRuntime) {
			return err
		}
	case len(before.Pods) > 0:
		if err := before.StopPlugin(ctx); err != nil {
			r.warn("%v; it holds nothing any more", err)
		}
	}
	return nil
}

// refuseIfMounted fails if a static pod could never start again without this binary.
func refuseIfMounted(root rootDir) error {
	self, err := executable()
	if err != nil {
		return fmt.Errorf("cannot tell where readygate is: %w", err)
	}
	binary := root.binary(self)
	// A node that cannot be read must not make the package impossible to remove.
	if manifests, _ := inspect.ManifestsMounting(string(root), binary); len(manifests) > 0 {
		return usagef("%s is mounted by %s, which could not start without it; take readygate out of the manifest first", binary, strings.Join(manifests, " and "))
	}
	return nil
}
