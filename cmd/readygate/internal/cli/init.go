package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/derive"
	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/node"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/sys"
)

func initCommand(a *app, flags *pflag.FlagSet) command {
	a.defineRoot(flags)
	explicit := flags.Bool("explicit", false, "print the gates in full, to read or to edit")
	kubeadm := flags.String("kubeadm", "", "propose for the node that kubeadm will init or join with this config `FILE`")
	observe := flags.Bool("observe", false, "write enforce: false, so that the holds only record what they would do")
	return command{
		args:    "[FLAGS]",
		summary: "Print a config for this node",
		details: `Prints "control_plane: all", with which the gates follow the node's units and
static pods, or those of k3s, RKE2, k0s or MicroK8s. It changes nothing.
What it found, what it cannot tell and each check that fails today are on stderr.`,
		examples: `readygate init > /etc/readygate/config.yaml && readygate units sync
readygate init --explicit
readygate init --kubeadm /run/kubeadm/kubeadm.yaml
readygate init --observe --root /mnt/image`,
		run: func([]string) error {
			switch request := (derive.Request{Root: string(a.root), Observe: *observe}); {
			case *explicit && *kubeadm != "":
				return usagef("--explicit reads the manifests that kubeadm writes: run it after kubeadm, without --kubeadm")
			case *explicit:
				return a.printProposal(explicitProposal(request))
			case *kubeadm != "":
				return a.printProposal(kubeadmProposal(request, *kubeadm))
			default:
				return a.printProposal(derive.Short(request, ""))
			}
		},
	}
}

func kubeadmProposal(request derive.Request, kubeadmFile string) (*derive.Proposal, error) {
	text, err := readStart(kubeadmFile, sys.MaxFileSize+1) // its parser refuses more
	if err != nil {
		return nil, usagef("--kubeadm: %s", gate.OneLine(err.Error()))
	}
	etcdDir, err := node.KubeadmEtcdDir(kubeadmFile, text)
	if err != nil {
		return nil, badConfig(err)
	}
	return derive.Short(request, etcdDir)
}

// explicitProposal drops each hold that the node's own ordering would turn into a deadlock.
func explicitProposal(request derive.Request) (*derive.Proposal, error) {
	var dropped []gate.Note
	for {
		proposal, err := derive.Explicit(request)
		if err != nil {
			return nil, err
		}
		loaded, err := host.Loader(request.Root).Parse("the proposed config", proposal.Config)
		if err != nil {
			return nil, errors.New("cannot write a valid config from what the node says: " + err.Error()) // no fault of the user's file
		}
		findings, err := validate.Find(loaded.Gates, validate.Options{Root: request.Root})
		i := slices.IndexFunc(findings, func(f validate.Finding) bool {
			return f.Severity == validate.Error && !slices.Contains(request.Without, string(f.Gate))
		})
		if i < 0 {
			proposal.Notes = append(proposal.Notes, dropped...)
			return proposal, err
		}
		request.Without = append(request.Without, string(findings[i].Gate))
		dropped = append(dropped, gate.Note{Kind: gate.NotHeld, Text: fmt.Sprintf("gate %q holds nothing: %s", findings[i].Gate, findings[i].Message)})
	}
}

func (a *app) printProposal(proposal *derive.Proposal, err error) error {
	if err != nil {
		return err
	}
	for _, program := range proposal.Found {
		a.say("found %s", gate.Printable(program))
	}
	if len(proposal.Found) == 0 {
		a.say("found no control plane yet; each program gets its gates when it comes")
	}
	for _, note := range proposal.Notes {
		if note.Kind == gate.CannotTell {
			a.say("cannot tell: %s", note.Text)
		} else {
			a.say("warning: %s", note.Text)
		}
	}
	return a.printf("%s", proposal.Config)
}

// readStart reads up to limit bytes of a file or a pipe, such as <(cat join.yaml cluster.yaml).
func readStart(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
