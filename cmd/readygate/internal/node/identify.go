package node

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
)

func isEtcdProxy(c shell.Command) bool {
	return len(c.Argv) > 1 && (c.Argv[1] == "gateway" || c.Argv[1] == "grpc-proxy")
}

// roleOf returns the program that c runs and its arguments, or "".
func roleOf(c shell.Command) (Role, []string) {
	if len(c.Argv) == 0 {
		return "", nil
	}
	role, args := Role(strings.TrimRight(c.Program(), "-_.v0123456789")), c.Argv[1:] // as in etcd-v3.5.9
	if role == "hyperkube" && len(args) > 0 {
		if role, args = Role(args[0]), args[1:]; !strings.HasPrefix(string(role), "kube") {
			role = "kube-" + role
		}
	}
	if !role.known() || slices.Contains(args, "--version") || isEtcdProxy(c) {
		return "", nil
	}
	return role, args
}

// identify fills s in from the last of commands that runs a known program, if one does.
func (n *Node) identify(s *Service, commands []shell.Command) bool {
	for i, c := range slices.Backward(commands) {
		role, args := roleOf(c)
		if role == "" {
			continue
		}
		s.Role, s.Process, s.Dir, s.Flags = role, c.Program(), shell.Join(s.Dir, c.Dir), parseFlags(args)
		s.Proxies = maps.Clone(c.Env)
		maps.DeleteFunc(s.Proxies, func(name, _ string) bool { return !strings.HasSuffix(strings.ToUpper(name), "_PROXY") })
		if !shell.Known(c.User) {
			s.User, s.UserDoubt = "", "a user that its script chooses"
		} else if c.User != "" { // a wrapper such as runuser changes to it
			s.User, s.UserDoubt = unlessRoot(c.User), ""
		}
		s.follow(commands[:i], c)
		if !shell.Known(strings.Join(slices.Collect(maps.Keys(s.Flags)), "")) {
			s.Opaque, s.Broken = true, "its flags are known only when its script runs"
		} else if role == Etcd {
			n.completeEtcd(s, c.Env)
		}
		s.Unknown = s.Flags.dropUnknown()
		return true
	}
	return false
}

// follow takes note of what a script does on its way to c. Only a straight way is certain.
func (s *Service) follow(before []shell.Command, c shell.Command) {
	if c.Unsure || !shell.Known(c.Dir) {
		s.Opaque, s.Broken = true, "its script has a branch, a loop or a part that cannot be read, so its flags are known only when it runs"
	}
	harmless := []string{"echo", "printf", "logger", "umask", "ulimit", "sleep", "nproc", "hostname", "readygate", "docker", "podman", "nerdctl"}
	for _, other := range before {
		if len(other.Writes) > 0 || !slices.Contains(harmless, other.Program()) && !slices.Contains(other.Argv, "--version") {
			s.Prepared = []string{"/"}
		}
	}
}

// noteStranger reports whether commands look like a way to run the control plane
// that cannot be followed: they name its image, its binary, or a program that wraps it.
func (n *Node) noteStranger(unit gate.Unit, at gate.Position, commands []shell.Command) bool {
	for _, c := range commands {
		for _, word := range c.Argv {
			if programWord().MatchString(word) && !isEtcdProxy(c) {
				n.Strangers = append(n.Strangers, Gap{at, unit, fmt.Errorf("it runs %s in a way that cannot be followed", path.Base(word))})
				return true
			}
		}
	}
	return false
}

// programWord finds the likes of /usr/bin/etcd, etcd-manager and quay.io/coreos/etcd:v3.5.
var programWord = sync.OnceValue(func() *regexp.Regexp {
	const name = `(etcd|kube-apiserver|kube-scheduler|kube-controller-manager|hyperkube)`
	return regexp.MustCompile(`bin/` + name + `$|(^|/)` + name + `(-manager|-wrapper|:latest|(@sha256|:v?\d)[^/]*)$`)
})
