package survey

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/probes"
	"readygate/units/unitfile"
)

// An Installation is a unit of k3s, RKE2, k0s or MicroK8s, with this node's settings.
type Installation struct {
	Name      string
	Unit      *unitfile.Unit // which may be named by a gate and not installed yet
	DataDir   string         // whose disk it needs, or ""
	Addresses []string       // that its settings give this node

	Etcd, APIServer Access // with no URL if it has none

	Listeners []probes.Endpoint
	Files     []string    // that it makes or renews: directories or globs
	Needs     []gate.Unit // without which it does not answer
	Problems  []string    // why its settings may be incomplete
}

// An Access is how a check reaches a server on this node.
type Access struct{ URL, Kubeconfig, CA, Cert, Key string }

func (n *Node) readInstallations() {
	table := installers()
	for _, name := range n.names {
		u := n.Units[name]
		if u.State == unitfile.Masked {
			continue
		}
		execs, _ := n.execs(u, "ExecStart", shell.Reader{}) // what systemd cannot read, it does not run
		found := slices.IndexFunc(table, func(in installer) bool { return in.unit == name })
		var command shell.Command
		for _, exec := range execs {
			if i := slices.IndexFunc(table, func(in installer) bool { return in.program == exec.Program() && slices.Contains(exec.Argv, in.verb) }); i >= 0 {
				found, command = i, exec.Command
			}
		}
		if found >= 0 {
			n.Installations = append(n.Installations, n.installation(table[found], u, command))
		}
	}
}

func (n *Node) installation(in installer, u *unitfile.Unit, command shell.Command) *Installation {
	i := &Installation{Name: in.name, Unit: u, Needs: in.needs}
	settings, err := n.installerSettings(in, command)
	if err != nil {
		i.Problems = append(i.Problems, err.Error())
	}
	dir := cmp.Or(settings.Get("data-dir"), settings.Get("d"), in.dataDir)
	at := strings.NewReplacer("$D", strings.TrimSuffix(dir, "/")).Replace
	i.DataDir, i.Addresses = at(in.state), settings.List(in.addressKey)
	ports := slices.Clone(in.ports)
	if in.apiPort != 0 {
		port, _ := strconv.Atoi(settings.Get(in.portKey)) // the program would refuse another word
		port = cmp.Or(port, in.apiPort)
		ports, i.APIServer = append(ports, port), Access{URL: fmt.Sprintf("https://127.0.0.1:%d", port), Kubeconfig: at(in.kubeconfig)}
	}
	if in.hasEtcd != nil && len(settings.List(in.datastoreKey)) == 0 && in.hasEtcd(settings, n.Exists(i.DataDir+"/member")) {
		ports = append(ports, EtcdPort, 2380, 2381, 2382)
		i.Etcd = Access{URL: fmt.Sprintf("https://127.0.0.1:%d", EtcdPort), CA: at(in.etcd.CA), Cert: at(in.etcd.Cert), Key: at(in.etcd.Key)}
	}
	for _, port := range ports {
		i.Listeners = append(i.Listeners, probes.Endpoint{Port: port})
	}
	for _, socket := range in.sockets {
		i.Listeners = append(i.Listeners, probes.Endpoint{Socket: at(socket)})
	}
	for _, file := range in.files {
		i.Files = append(i.Files, at(file))
	}
	return i
}

// installerSettings lets a flag win over the files, and those over a variable.
func (n *Node) installerSettings(in installer, command shell.Command) (Flags, error) {
	settings, flags := flagsOfEnv(command.Env, in.envPrefix), parseFlags(command.Argv)
	flags.dropUnknown()
	settings["server"] = settings["url"] // the one variable that is not named after its flag
	var faults []error
	for _, file := range n.settingsFiles(in, cmp.Or(flags.Get("config"), flags.Get("c"), settings.Get("config-file"))) {
		text, err := n.ReadFile(file)
		if err == nil && in.program == "" {
			maps.Copy(settings, parseFlags(strings.Fields(strings.ReplaceAll(joinRows(text), `"`, ""))))
		} else if err == nil {
			var root yaml.Node
			err = yaml.Unmarshal(text, &root)
			flatten(settings, "", &root)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, fmt.Errorf("cannot read %s: %w", file, err))
		}
	}
	maps.Copy(settings, flags)
	delete(settings, "") // the name of a setting that the installer does not have
	return settings, errors.Join(faults...)
}

func (n *Node) settingsFiles(in installer, given string) []string {
	file := cmp.Or(given, strings.ReplaceAll(in.settings, "$D", in.dataDir))
	if file == "" {
		return nil
	}
	return append([]string{file}, n.filesIn(file+".d", ".yaml", ".yml")...)
}

// joinRows returns a file's words without its comments.
func joinRows(text []byte) string { return strings.Join(slices.Concat(tableRows(text)...), " ") }

// flatten sets a flag such as "spec.api.port" for each value of a YAML document.
func flatten(into Flags, name string, node *yaml.Node) {
	switch node.Kind {
	case yaml.ScalarNode:
		into[name] = append(into[name], node.Value)
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := strings.TrimPrefix(name+"."+node.Content[i].Value, ".")
			delete(into, key) // a later file replaces the value
			flatten(into, key, node.Content[i+1])
		}
	default:
		for _, child := range node.Content {
			flatten(into, name, child)
		}
	}
}
