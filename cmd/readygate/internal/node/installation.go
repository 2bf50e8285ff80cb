package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"readygate/cmd/readygate/internal/shell"
	"readygate/gate"
	"readygate/gate/sys"
	"readygate/units/unitfile"
)

// An Installation is a unit of k3s, RKE2, k0s or MicroK8s, with this node's settings.
type Installation struct {
	Name      string
	Unit      *unitfile.Unit
	DataDir   string   // whose disk it needs, or ""
	Addresses []string // that its settings give this node

	Etcd, APIServer Access // with no URL if it has none

	Listeners []gate.Endpoint
	Files     []string    // that it makes or renews: directories or globs
	Needs     []gate.Unit // without which it does not answer
	Problems  []string    // why its settings may be incomplete
}

// An Access is how a check reaches a server on this node.
type Access struct{ URL, Kubeconfig, CA, Cert, Key string }

// addInstallation reports whether u is an installer's unit.
func (n *Node) addInstallation(u *unitfile.Unit, env unitfile.Environment) bool {
	table := installers()
	found := slices.IndexFunc(table, func(in installer) bool { return in.unit == u.Name })
	var command shell.Command
	settings, _ := u.Commands("ExecStart") // what systemd cannot read, it does not run
	for _, setting := range settings {
		for _, c := range n.unitCommands(setting, env, "", nil) {
			if i := slices.IndexFunc(table, func(in installer) bool { return in.program == c.Program() && slices.Contains(c.Argv, in.verb) }); i >= 0 {
				found, command = i, c
			}
		}
	}
	if found >= 0 {
		n.Installations = append(n.Installations, n.installation(table[found], u, command))
	}
	return found >= 0
}

// Expect adds the installation that a unit of this name will be, if it is not there yet.
func (n *Node) Expect(name gate.Unit) {
	if u, err := n.tree.Load(name); err == nil && u.State == unitfile.NotFound {
		n.addInstallation(u, nil)
	}
}

// InstallerUnits returns the usual names of the units of an installer such as "k3s" that need a disk.
func InstallerUnits(name string) (units []gate.Unit) {
	for _, in := range installers() {
		if strings.EqualFold(in.name, name) && in.state != "" {
			units = append(units, in.unit)
		}
	}
	return units
}

func (n *Node) installation(in installer, u *unitfile.Unit, command shell.Command) *Installation {
	settings, problems := n.installerSettings(in, command)
	i := &Installation{Name: in.name, Unit: u, Needs: in.needs, Problems: problems}
	dir := cmp.Or(settings.Get("data-dir"), settings.Get("d"), in.dataDir)
	at := strings.NewReplacer("$D", strings.TrimSuffix(dir, "/")).Replace
	i.DataDir, i.Addresses = at(in.state), settings.List(in.addressKey)
	ports := slices.Clone(in.ports)
	if in.apiPort != 0 {
		port, _ := strconv.Atoi(settings.Get(in.portKey)) // the program would refuse another word
		port = cmp.Or(port, in.apiPort)
		ports, i.APIServer = append(ports, port), Access{URL: fmt.Sprintf("https://127.0.0.1:%d", port), Kubeconfig: at(in.kubeconfig)}
	}
	hasData := func() bool {
		_, err := os.Stat(n.Locate(i.DataDir + "/member")) // not Exists, since it changes too often to be watched
		return !sys.Absent(err)
	}
	if in.hasEtcd != nil && len(settings.List(in.datastoreKey)) == 0 && in.hasEtcd(settings, hasData()) {
		ports = append(ports, EtcdPort, 2380, 2381, 2382)
		i.Etcd = Access{URL: fmt.Sprintf("https://127.0.0.1:%d", EtcdPort), CA: at(in.etcd.CA), Cert: at(in.etcd.Cert), Key: at(in.etcd.Key)}
	}
	for _, port := range ports {
		i.Listeners = append(i.Listeners, gate.Endpoint{Port: port})
	}
	for _, socket := range in.sockets {
		i.Listeners = append(i.Listeners, gate.Endpoint{Socket: at(socket)})
	}
	for _, file := range in.files {
		i.Files = append(i.Files, at(file))
	}
	return i
}

// installerSettings lets a flag win over the files, and those over a variable.
func (n *Node) installerSettings(in installer, command shell.Command) (settings Flags, problems []string) {
	settings, flags := flagsOfEnv(command.Env, in.envPrefix), parseFlags(command.Argv)
	flags.dropUnknown()
	settings["server"] = settings["url"] // the one variable that is not named after its flag
	var files []string
	if file := cmp.Or(flags.Get("config"), flags.Get("c"), settings.Get("config-file"), in.settings); file != "" {
		files = append([]string{file}, n.filesIn(file+".d", ".yaml", ".yml")...)
	}
	for _, file := range files {
		text, err := n.ReadFile(file)
		if err == nil && in.program == "" {
			maps.Copy(settings, parseFlags(slices.Concat(tableRows(bytes.ReplaceAll(text, []byte(`"`), nil))...)))
		} else if err == nil {
			var root yaml.Node
			err = decodeYAML(text, &root)
			flatten(settings, "", &root)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, fmt.Sprintf("cannot read %s: %v", file, err))
		}
	}
	maps.Copy(settings, flags)
	delete(settings, "") // the name of a setting that the installer does not have
	return settings, problems
}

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
