package survey

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"readygate/cmd/readygate/internal/inspect/shell"
)

// Strangers describes what looks like a part of the control plane, but is none of the Services.
func (n *Node) Strangers() (strangers []string) {
	// An image with a tag, or a program that wraps the real one.
	telltale := regexp.MustCompile(`^(etcd|kube-apiserver|kube-scheduler|kube-controller-manager|hyperkube)([:@](v?\d|latest|sha256).*|-manager|-wrapper)$`)
	look := func(who string, commands []shell.Command) (found bool) {
		for _, c := range commands {
			for _, word := range c.Argv {
				if telltale.MatchString(path.Base(word)) {
					strangers = append(strangers, fmt.Sprintf("%s, which runs %s", who, path.Base(word)))
					return true
				}
			}
		}
		return false
	}
	known := map[string]bool{}
	for _, s := range n.Services {
		known[s.String()] = true
	}
	for _, pod := range n.Pods {
		if !known[pod.String()] && !look(pod.String(), pod.Commands) && slices.Contains(roles(), Role(pod.Name)) {
			strangers = append(strangers, pod.String())
		}
	}
	for _, name := range n.names {
		if u := n.Units[name]; n.Enabled(name) && !known[string(name)] && u.Value("Service", "Type") != "oneshot" {
			look(string(name), n.Starts(u))
		}
	}
	if n.Root == "" && n.Plan == nil && len(n.Installations) == 0 && len(strangers) == 0 {
		return n.strangeProcesses()
	}
	return strangers
}

// strangeProcesses finds the programs that run more often than units and pods explain.
func (n *Node) strangeProcesses() (strangers []string) {
	processes, _ := procfs.AllProcs() // without /proc, the files are all there is
	pids := map[Role][]int{}
	for _, process := range processes {
		if argv, _ := process.CmdLine(); len(argv) > 0 && !isEtcdProxy(argv) { // it may have ended
			role := Role(path.Base(argv[0]))
			pids[role] = append(pids[role], process.PID)
		}
	}
	for _, role := range roles() {
		if role != Kubelet && len(pids[role]) > len(n.All(role)) {
			strangers = append(strangers, fmt.Sprintf("%s, which is running (process %s) beyond what the units and static pods start", role, strings.Trim(fmt.Sprint(pids[role]), "[]")))
		}
	}
	return strangers
}
