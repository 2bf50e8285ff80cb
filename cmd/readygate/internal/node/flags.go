package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/shell"
)

// Flags maps a flag's name, without leading dashes, to its values in order.
type Flags map[string][]string

// parseFlags reads -a=b, --a=b, --a b and --a. These programs take no operands, so a word
// without a dash is the value of the flag before it. Any other unknown word may be a flag.
func parseFlags(args []string) Flags {
	flags := Flags{}
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !strings.HasPrefix(name, "-") && shell.Known(name) {
			continue
		}
		if !joined {
			if value = "true"; i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value, i = args[i+1], i+1
			}
		}
		name = strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
		flags[name] = append(flags[name], value)
	}
	return flags
}

// flagsOfEnv reads PREFIX_A_B=c as --a-b=c. With no prefix, no variable counts.
func flagsOfEnv(env map[string]string, prefix string) Flags {
	flags := Flags{}
	for variable, value := range env {
		if name, ok := strings.CutPrefix(variable, prefix); ok && prefix != "" && value != "" {
			flags[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = []string{value}
		}
	}
	return flags
}

// Get returns the value that wins, or "".
func (f Flags) Get(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Bool returns a flag's truth, or else unset.
func (f Flags) Bool(name string, unset bool) bool {
	if value, err := strconv.ParseBool(f.Get(name)); err == nil {
		return value
	}
	return unset
}

// List returns the comma-separated items of all of a flag's values.
func (f Flags) List(name string) []string { return splitList(strings.Join(f[name], ",")) }

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

// dropUnknown deletes the flags whose values only running a script would tell, and names them.
func (f Flags) dropUnknown() (dropped []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !shell.Known(strings.Join(f[name], "")) {
			delete(f, name)
			dropped = append(dropped, name)
		}
	}
	return dropped
}

// completeEtcd adds the ETCD_* variables. A config file, as in etcd itself,
// replaces both them and the flags.
func (n *Node) completeEtcd(s *Service, env map[string]string) {
	given := s.Flags
	s.Flags = flagsOfEnv(env, "ETCD_")
	maps.Copy(s.Flags, given)
	if file := s.Flags.Get("config-file"); file != "" {
		text, unread := n.ReadFile(s.HostPath(file))
		flags, unparsed := parseEtcdConfig(text)
		if err := cmp.Or(unread, unparsed); err != nil {
			s.Opaque, s.Cut, s.Broken = true, true, fmt.Sprintf("cannot read its config file %s: %v", file, err)
		}
		s.Flags, flags["config-file"] = flags, []string{file}
	}
}

func parseEtcdConfig(text []byte) (Flags, error) {
	var config struct {
		Client map[string]yaml.Node `yaml:"client-transport-security"`
		Peer   map[string]yaml.Node `yaml:"peer-transport-security"`
		Rest   map[string]yaml.Node `yaml:",inline"`
	}
	flags, err := Flags{}, decodeYAML(text, &config)
	add := func(prefix string, section map[string]yaml.Node) {
		for key, node := range section {
			if value := ""; err == nil && node.Decode(&value) == nil && value != "" {
				flags[prefix+key] = []string{value}
			}
		}
	}
	add("", config.Rest)
	add("", config.Client)
	add("peer-", config.Peer)
	return flags, err
}
