package derive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/sys"
	"readygate/probes"
)

// A Proposal is what `init` prints.
type Proposal struct {
	Config []byte
	Found  []string // the programs
	Notes  []gate.Note
}

const header = `# Proposed by "readygate init". Save it as /etc/readygate/config.yaml, and run "readygate units sync".
# To start something in spite of a closed gate: readygate bypass GATE
`

// Short proposes `control_plane`. On a node that kubeadm has yet to set up, etcdDir is where etcd's data will be.
func Short(r Request, etcdDir string) (*Proposal, error) {
	p, err := newPlane(r)
	if err != nil {
		return nil, err
	}
	text := header + "# The gates follow the node's units and manifests. To read them: readygate init --explicit\n"
	if r.Observe {
		text += "control_plane:\n  programs: all\n  enforce: false\n"
	} else {
		text += "control_plane: all\n"
	}
	d := &draft{name: "kubelet", comment: "This runtime cannot hold etcd's pod, so its disk holds kubelet."}
	if etcdDir != "" && p.noPodHolds != nil {
		p.note(gate.NotHeld, "", "no pod is held: %v", p.noPodHolds)
		(&service{plane: p, Service: &node.Service{}}).addMount(d, etcdDir, "")
	}
	if !d.binds() {
		return p.proposal([]byte(text)), nil
	}
	withGate, err := (&plane{drafts: []*draft{d}}).explicit(text)
	return p.proposal(withGate), err
}

// Explicit proposes the derived gates in full.
func Explicit(r Request) (*Proposal, error) {
	p, err := newPlane(r)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(p.drafts, (*draft).binds) {
		message := fmt.Sprintf("found no control plane to check in the units of %[1]s/{etc,run,usr/lib,lib}/systemd/system or the static pods of %[1]s%[2]s", p.node.Root, p.node.PodPath)
		for _, note := range p.notes {
			message += "; " + strings.ReplaceAll(string(note.Kind), "_", " ") + ": " + note.Text
		}
		return nil, errors.New(gate.Printable(message))
	}
	text, err := p.explicit(header + "# These gates are a copy of this node's files. In their place, `control_plane: all` follows every edit.\n")
	return p.proposal(text), err
}

// explicit returns the gates as text, below head.
func (p *plane) explicit(head string) ([]byte, error) {
	text := bytes.NewBufferString(head + "\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(p.config(true)), encoder.Close())
	return text.Bytes(), err
}

// proposal also says what depends on the node's state of today, which no gate may.
func (p *plane) proposal(config []byte) *Proposal {
	if p.cluster.etcd == "" && len(p.all(node.APIServer)) > 0 {
		p.note(gate.CannotTell, "", "which the other masters are, since etcd is not on this node; "+
			"for `readygate guard`, add `cluster: {etcd: etcd, apiserver: apiserver, masters: [HOST, ...]}`")
	}
	for _, d := range p.drafts {
		for _, c := range d.checks {
			if err := p.try(d.name, c); err != nil {
				p.note(gate.Warning, "", "gate %q is closed as the node is now: %v", d.name, err)
			}
		}
	}
	return &Proposal{Config: config, Found: p.found, Notes: p.notes}
}

// try runs a check that binds and asks no server, if it can be run from here.
func (p *plane) try(name gate.Name, c *check) error {
	here := p.node.Root == ""
	switch c.kind {
	case fails:
		return errors.New(c.options[0].values[0])
	case "file", "cert", "keypair", "kubeconfig":
		for _, file := range c.files() {
			if _, err := p.node.ReadFile(file); errors.Is(err, fs.ErrPermission) || !here && errors.Is(err, fs.ErrNotExist) {
				return nil // an image gets its certificates later
			}
			if config, err := p.node.Kubeconfig(file); !here && c.kind == "kubeconfig" && err == nil && len(config.Files()) > 0 {
				return nil
			}
		}
	case "mount", "address", "route", "etcd_data":
		if !here || os.Geteuid() != 0 && c.kind == "etcd_data" {
			return nil
		}
	default:
		return nil
	}
	trial := &check{kind: c.kind}
	for _, o := range c.options {
		if o.values = slices.Clone(o.values); o.isPath() {
			for i, file := range o.values {
				o.values[i] = p.node.Locate(file)
			}
		}
		if here || !strings.HasSuffix(o.key, "_by") && o.key != "creatable" { // under a root, this host's accounts say nothing
			trial.options = append(trial.options, o)
		}
	}
	text, _ := (&plane{drafts: []*draft{{name: name, checks: []*check{trial}}}}).explicit("") // then it does not load
	loaded, err := config.Loader{Kinds: probes.Kinds()}.Parse("the derived gates", text)
	if err != nil || c.advisory {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), sys.DiskTimeout)
	defer cancel()
	return loaded.Gates[0].Checks[0].Probe.Check(ctx)
}
