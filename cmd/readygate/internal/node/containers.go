package node

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"readygate/cmd/readygate/internal/shell"
)

// identifyContainer is identify for commands that have docker, podman or nerdctl run the program.
// Those that come early, in ExecStartPre=, count only if the container outlasts them.
func (n *Node) identifyContainer(s *Service, commands []shell.Command, early bool) bool {
	for i, c := range commands {
		verb := slices.IndexFunc(c.Argv, func(arg string) bool { return arg == "run" || arg == "create" })
		if verb < 0 || !slices.Contains([]string{"docker", "podman", "nerdctl"}, c.Program()) {
			continue
		}
		inside := Service{Unit: s.Unit, Source: s.Source, Early: early && c.Argv[verb] == "run"}
		if inside.follow(commands[:i], c); n.identifyRun(&inside, c.Argv[verb+1:]) {
			*s = inside
			return true
		}
	}
	return false
}

// identifyRun reads the words after "run". An option that is not listed takes a value.
func (n *Node) identifyRun(s *Service, args []string) bool {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for _, names := range strings.Fields("interactive,i tty,t quiet,q publish-all,P rm rmi init privileged read-only replace no-healthcheck no-hosts oom-kill-disable sig-proxy") {
		long, short, _ := strings.Cut(names, ",")
		flags.BoolP(long, short, false, "")
	}
	detached, user := flags.BoolP("detach", "d", false, ""), flags.StringP("user", "u", "", "")
	network, entrypoint := flags.String("network", "", ""), flags.String("entrypoint", "", "")
	flags.StringVar(network, "net", "", "")
	flags.StringVarP(&s.Dir, "workdir", "w", "", "")
	flags.StringP("hostname", "h", "", "")
	list := func(long, short string) *[]string { return flags.StringArrayP(long, short, nil, "") }
	env, envFiles, volumes, mounts, published := list("env", "e"), list("env-file", ""), list("volume", "v"), list("mount", ""), list("publish", "p")
	if flags.Parse(args) != nil || flags.NArg() == 0 || s.Early && !*detached || *network != "host" && !keepsPorts(*published) {
		return false
	}
	if unlessRoot(*user) != "" {
		s.UserDoubt = "a user of its own in a container"
	}
	for _, mount := range *mounts {
		options := assignments(strings.Split(mount, ","))
		*volumes = append(*volumes, cmp.Or(options["source"], options["src"])+":"+cmp.Or(options["target"], options["destination"], options["dst"]))
	}
	for _, volume := range *volumes {
		if parts := strings.Split(volume, ":"); len(parts) > 1 && path.IsAbs(parts[0]) {
			s.bind(parts[1], parts[0])
		}
	}
	var lines []string
	for _, file := range *envFiles {
		text, _ := n.ReadFile(file) // it may come later
		for line := range strings.Lines(string(text)) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	s.Image = flags.Arg(0)
	return n.identify(s, imageCommands(s.Image, strings.Fields(*entrypoint), flags.Args()[1:], assignments(append(lines, *env...))))
}

// keepsPorts reports whether each port that a container publishes is the same port of the host.
func keepsPorts(published []string) bool {
	return len(published) > 0 && !slices.ContainsFunc(published, func(ports string) bool {
		parts := strings.Split(strings.TrimSuffix(ports, "/tcp"), ":")
		return len(parts) < 2 || parts[len(parts)-1] != parts[len(parts)-2]
	})
}

// imageCommands returns what a container runs. With no entrypoint given, the image has one, usually of its own name.
func imageCommands(image string, entrypoint, args []string, env map[string]string) []shell.Command {
	if len(entrypoint) == 0 && (len(args) == 0 || strings.HasPrefix(args[0], "-")) {
		name := path.Base(image)
		entrypoint = []string{name[:strings.IndexAny(name+":", ":@")]}
	}
	return shell.Reader{}.Argv(slices.Concat(entrypoint, args), env)
}

// assignments reads items such as NAME=VALUE. The last of a name wins.
func assignments(items []string) map[string]string {
	values := map[string]string{}
	for _, item := range items {
		if name, value, ok := strings.Cut(item, "="); ok {
			values[name] = value
		}
	}
	return values
}
