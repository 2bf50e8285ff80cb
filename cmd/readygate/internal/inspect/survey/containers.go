package survey

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/units/unitfile"
)

// A Container is what a unit starts with docker, podman or nerdctl.
type Container struct {
	User string // as --user gives it; "" for the image's own
	// Early means that ExecStartPre= starts it, and so before a hold's wait.
	Early bool

	detached bool
	ownPorts bool // each port inside is the same port of the host
	binds    []bind
	spec     container
}

// StartsInBackground reports whether c leaves a container running when it ends.
func StartsInBackground(c shell.Command) bool {
	verb, args := containerVerb(c)
	if slices.ContainsFunc(c.Argv, func(arg string) bool { return strings.HasSuffix(arg, "compose") }) && slices.Contains(c.Argv, "up") {
		return slices.Contains(c.Argv, "-d") || slices.Contains(c.Argv, "--detach")
	}
	if verb == "start" {
		return !slices.Contains(args, "-a") && !slices.Contains(args, "--attach")
	}
	return verb == "run" && parseRun(args, func(string) []byte { return nil }).detached
}

// containerVerb returns what c asks of a container runtime, and the words after that.
func containerVerb(c shell.Command) (verb string, args []string) {
	i := slices.IndexFunc(c.Argv, func(arg string) bool { return arg == "run" || arg == "create" || arg == "start" })
	if i < 0 || !slices.Contains([]string{"docker", "podman", "nerdctl"}, c.Program()) {
		return "", nil
	}
	return c.Argv[i], c.Argv[i+1:]
}

// containerService returns the program of the control plane that u runs in a container, or nil.
func (n *Node) containerService(u *unitfile.Unit) *Service {
	read := func(file string) []byte {
		text, _ := n.ReadFile(file) // it may come later
		return text
	}
	for _, key := range []string{"ExecStart", "ExecStartPre"} {
		for _, exec := range n.Execs(u, key) {
			verb, args := containerVerb(exec.Command)
			if verb != "run" && verb != "create" {
				continue
			}
			c := parseRun(args, read)
			if c.Early = key == "ExecStartPre" && verb == "run"; !c.ownPorts || c.Early && !c.detached {
				continue
			}
			for _, command := range c.spec.commands() {
				s := &Service{Unit: u, Container: c, Source: exec.Setting.Source, mounts: c.binds, dir: shell.Join(c.spec.WorkingDir, command.Dir)}
				if n.identify(s, command) {
					return s
				}
			}
		}
	}
	return nil
}

// parseRun reads the words after "run". An option that is not listed takes a value.
func parseRun(args []string, read func(file string) []byte) *Container {
	c := &Container{}
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for _, names := range strings.Fields("interactive,i tty,t quiet,q publish-all,P rm rmi init privileged read-only replace no-healthcheck no-hosts oom-kill-disable sig-proxy") {
		long, short, _ := strings.Cut(names, ",")
		flags.BoolP(long, short, false, "")
	}
	flags.BoolVarP(&c.detached, "detach", "d", false, "")
	flags.StringVarP(&c.User, "user", "u", "", "")
	flags.StringVarP(&c.spec.WorkingDir, "workdir", "w", "", "")
	flags.StringP("hostname", "h", "", "")
	network, entrypoint := flags.String("network", "", ""), flags.String("entrypoint", "", "")
	flags.StringVar(network, "net", "", "")
	list := func(long, short string) *[]string { return flags.StringArrayP(long, short, nil, "") }
	env, envFiles, volumes, mounts, published := list("env", "e"), list("env-file", ""), list("volume", "v"), list("mount", ""), list("publish", "p")
	if flags.Parse(args) != nil || flags.NArg() == 0 {
		return c
	}
	c.spec.Image, c.spec.Command, c.spec.Args = flags.Arg(0), strings.Fields(*entrypoint), flags.Args()[1:]
	c.ownPorts = *network == "host" || len(*published) > 0 && !slices.ContainsFunc(*published, func(ports string) bool {
		parts := strings.Split(strings.TrimSuffix(ports, "/tcp"), ":")
		return len(parts) < 2 || parts[len(parts)-1] != parts[len(parts)-2]
	})
	var lines []string
	for _, file := range *envFiles {
		lines = append(lines, strings.Split(string(read(file)), "\n")...)
	}
	for _, line := range append(lines, *env...) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			c.spec.Env = append(c.spec.Env, variable{name, &value})
		}
	}
	c.binds = containerBinds(*volumes, *mounts)
	return c
}

func containerBinds(volumes, mounts []string) []bind {
	binds := []bind{{inside: "/"}} // the image's files are not the host's
	for _, mount := range mounts {
		var b bind
		for option := range strings.SplitSeq(mount, ",") {
			switch key, value, _ := strings.Cut(option, "="); key {
			case "source", "src":
				b.host = value
			case "target", "destination", "dst":
				b.inside = value
			}
		}
		volumes = append(volumes, b.host+":"+b.inside)
	}
	for _, volume := range volumes {
		if parts := strings.Split(volume, ":"); len(parts) > 1 && path.IsAbs(parts[0]) {
			binds = append(binds, bind{inside: parts[1], host: parts[0]})
		}
	}
	return deepestFirst(binds)
}
