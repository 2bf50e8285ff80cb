package inspect

import (
	"errors"
	"slices"

	"readygate/cmd/readygate/internal/inspect/kubeadm"
	"readygate/cmd/readygate/internal/inspect/propose"
	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/gate/host"
)

// A Request says what to propose a config for.
type Request struct {
	Root    string // "" is this node
	Observe bool   // its holds are not to be enforced
	// With kubeadm's config, it is for the node that kubeadm will make.
	KubeadmFile string
	KubeadmText []byte
}

// A Proposal is a commented config, and what its reader must know.
type Proposal struct {
	Config   []byte
	Gaps     []string // what could not be worked out
	Warnings []string // what is wrong with the node today
}

// Propose returns a config that loads, and whose holds set no trap that is an Error.
func Propose(r Request) (*Proposal, error) {
	node, err := survey.Read(r.Root)
	if err != nil {
		return nil, err
	}
	if r.KubeadmFile != "" {
		plan, err := kubeadm.Read(r.KubeadmFile, r.KubeadmText, node)
		if err != nil {
			return nil, err
		}
		node.Follow(plan)
	}
	proposal, err := propose.For(node)
	if err != nil {
		return nil, err
	}
	for {
		loaded, err := host.Loader(r.Root).Parse("the proposed config", proposal.YAML(false))
		if err != nil {
			return nil, errors.New("cannot write a valid config from what the node says: " + err.Error()) // no fault of the user's file
		}
		findings, err := Traps(loaded.Gates, Options{Root: r.Root})
		if err != nil {
			return nil, err
		}
		// The node's own ordering may turn a usual hold into a deadlock.
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error && proposal.Disarm(f.Gate, f.Message) }) {
			return &Proposal{proposal.YAML(r.Observe), proposal.Gaps, proposal.Warnings}, nil
		}
	}
}
