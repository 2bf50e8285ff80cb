package cli

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/gate/textfile"
)

func initCommand() command {
	return command{
		name: "init", args: "[FLAGS]",
		summary: "Print a config for this node",
		details: `Reads the units and static pods that run the control plane, or those of k3s,
RKE2, k0s or MicroK8s, and prints a commented config for them. It changes nothing.
What it could not work out, and each check that fails today, is on stderr and in
the comments.`,
		examples: `readygate init > /etc/readygate/config.yaml && readygate units sync
readygate init --kubeadm /run/kubeadm/kubeadm.yaml
readygate init --observe --root /mnt/image`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			var request inspect.Request
			flags.StringVar(&request.KubeadmFile, "kubeadm", "", "propose for the node that kubeadm will init or join with this config `FILE`")
			flags.BoolVar(&request.Observe, "observe", false, "write enforce: false, so that the holds only record what they would do")
			return func(a *app, args []string) error {
				if err := noArguments("init", args); err != nil {
					return err
				}
				request.Root = string(*root)
				return a.propose(request)
			}
		},
	}
}

func (a *app) propose(request inspect.Request) (err error) {
	if request.KubeadmFile != "" {
		if request.KubeadmText, err = readKubeadmConfig(request.KubeadmFile); err != nil {
			return usagef("--kubeadm: %s", gate.OneLine(err.Error()))
		}
	}
	proposal, err := inspect.Propose(request)
	if _, inFile := errors.AsType[*config.Errors](err); inFile {
		return badConfig(err)
	} else if err != nil {
		return err
	}
	for _, gap := range proposal.Gaps {
		a.say("could not work out: %s", gap)
	}
	for _, warning := range proposal.Warnings {
		a.say("warning: %s", warning)
	}
	_, err = a.stdout.Write(proposal.Config)
	return err
}

// readKubeadmConfig also reads a pipe, such as <(cat join.yaml cluster.yaml).
func readKubeadmConfig(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, textfile.MaxSize+1)) // its parser refuses more
}
