package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/sys"
	"readygate/units"
)

// Running leaves out the user's own units and pods, which may stop for reasons of their own.
func (n *thisNode) Running(ctx context.Context) (running []Program) {
	declared, err := node.ReadLikely("")
	if err != nil {
		return nil // step 1 has said so
	}
	for _, s := range declared.Services {
		if state, _ := n.State(ctx, s.Unit); state.Run != "" {
			program := Program{Unit: s.Unit, Run: state.Run}
			if s.Unit.IsPod() {
				program.Manifest, program.Sum = s.Source.File, checksum(s.Source.File)
			}
			running = append(running, program)
		}
	}
	return running
}

// findDanger looks for what no gate stands for, but would make the target's next start fail or destroy something.
func findDanger(target gate.Unit, cfg *config.Config, standIn *Manifest) error {
	name := units.RealName(target)
	notes := cfg.Notes
	if cfg.ControlPlane == nil { // so nothing has been derived, and the gates may be those of earlier flags
		if err := findMissingFile(name, target == WholeNode, standIn); err != nil {
			return err
		}
		derived, err := derive.Gates(derive.Request{Quick: true})
		if err == nil && standIn != nil { // the memory shows what it drops
			derived, err = derive.Gates(derive.Request{Quick: true, Pod: standIn.pod, Manifest: standIn.file, Last: derived.Memory})
		}
		if err != nil {
			return err
		}
		notes = derived.Notes
	}
	for _, note := range notes {
		if note.Kind == gate.Danger && (target == WholeNode || note.Unit == name) {
			return errors.New(note.Text)
		}
	}
	return nil
}

func findMissingFile(unit gate.Unit, isReboot bool, standIn *Manifest) error {
	declared, err := node.ReadLikely("")
	if err != nil {
		return err
	}
	services := declared.Services
	if standIn != nil {
		services = standIn.services
	}
	for _, s := range services {
		// A unit that is merely installed does not start at a reboot.
		restarts := s.Unit == unit || isReboot && (s.Unit.IsPod() || declared.Enabled(s.Unit))
		if !restarts {
			continue
		}
		for _, input := range filesOf(declared, s) {
			if _, err := os.Stat(input.File); sys.Absent(err) {
				return fmt.Errorf("%s does not exist, and %s names it in --%s", input.File, s, input.Flag)
			}
		}
	}
	return nil
}

// filesOf lists the files that a program reads.
func filesOf(declared *node.Node, s *node.Service) []derive.Input {
	if s.Opaque {
		return nil
	}
	inputs, _ := derive.Inputs(declared, s)
	return slices.DeleteFunc(inputs, func(in derive.Input) bool { return in.File == "" || in.Made })
}

// rereadFlags begin the names of the flags whose files a program reads again while it runs.
var rereadFlags = []string{
	"cert-file", "key-file", "peer-cert-file", "peer-key-file", "peer-client-", "peer-crl-file", "client-", // etcd's, and client-ca-file
	"tls-", "requestheader-client-ca-file", "etcd-certfile", "etcd-keyfile", "kubelet-client-", "proxy-client-",
	"authentication-config", "authorization-config", "cluster-signing-",
}

func isReread(s *node.Service, in derive.Input) bool {
	switch {
	case in.Flag == "encryption-provider-config":
		return s.Flags.Bool("encryption-provider-config-automatic-reload", false)
	case strings.HasSuffix(in.Flag, "kubeconfig"):
		return in.File != s.Path(in.Flag) // a certificate that the kubeconfig names
	}
	return slices.ContainsFunc(rereadFlags, func(prefix string) bool { return strings.HasPrefix(in.Flag, prefix) })
}

// RestartsNeeded has an entry for each program of the control plane that runs.
// It lists the files that the program reads only at its start, and that have been written since.
func RestartsNeeded(ctx context.Context, runtimes units.Runtimes) map[gate.Unit][]string {
	needed, _ := sys.Within(sys.DiskTimeout, "the node's units and manifests", func() (map[gate.Unit][]string, error) {
		declared, err := node.ReadLikely("")
		if err != nil {
			return nil, err // to say so is validate's job
		}
		needed := map[gate.Unit][]string{}
		for _, s := range declared.Services {
			state, _ := runtimes.Of(s.Unit).State(ctx, s.Unit)
			if state.Started.IsZero() || s.Role == node.Kubelet {
				continue
			}
			var newer []string
			for _, in := range filesOf(declared, s) {
				if info, err := os.Stat(in.File); err == nil && !isReread(s, in) && info.ModTime().After(state.Started) && !slices.Contains(newer, in.File) {
					newer = append(newer, in.File)
				}
			}
			needed[s.Unit] = newer
		}
		return needed, nil
	})
	return needed
}
