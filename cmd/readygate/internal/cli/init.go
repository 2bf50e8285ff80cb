package cli

import (
	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect"
)

func initCommand() command {
	return command{
		name: "init", args: "[FLAGS]",
		summary: "Print a config for this node",
		details: `Reads etcd's and kube-apiserver's systemd units, or kubeadm's static-pod
manifests, and prints a commented config for them. It changes nothing. What it
could not work out is in the comments.`,
		examples: `readygate init > /etc/readygate/config.yaml && readygate units sync
readygate init --root /mnt/image`,
		define: func(flags *pflag.FlagSet) action {
			root := defineRoot(flags)
			return func(a *app, args []string) error {
				if err := noArguments("init", args); err != nil {
					return err
				}
				text, err := inspect.Propose(string(*root))
				if err == nil {
					_, err = a.stdout.Write(text)
				}
				return err
			}
		},
	}
}
