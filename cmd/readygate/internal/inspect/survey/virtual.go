package survey

import (
	"path"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/inspect/shell"
	"readygate/gate"
	"readygate/probes"
)

// A VirtualAddress is one that kube-vip or keepalived moves between the masters.
type VirtualAddress struct {
	Host string
	Unit gate.Unit // or pod, that assigns it
}

const keepalivedConfig = "/etc/keepalived/keepalived.conf"

func (n *Node) readUnitAddresses() {
	for _, name := range n.UnitNames() {
		for _, command := range n.Starts(n.Units[name]) {
			n.addVirtual(name, command, keepalivedConfig)
		}
	}
}

func (n *Node) readPodAddresses(pod *Pod, c container, binds []bind) {
	var configs []string
	for _, b := range binds {
		if configs = append(configs, b.host); path.Ext(b.host) != ".conf" {
			configs[len(configs)-1] = path.Join(b.host, path.Base(keepalivedConfig))
		}
	}
	// The image's name stands in for an entry point that the manifest leaves out.
	c.Command, c.Args = nil, slices.Concat([]string{"--"}, c.Command, c.Args)
	for _, command := range c.commands() {
		n.addVirtual(gate.PodUnit(pod.Name), command, configs...)
	}
}

func (n *Node) addVirtual(owner gate.Unit, c shell.Command, configs ...string) {
	var hosts []string
	switch c.Program() {
	case "kube-vip":
		flags := parseFlags(c.Argv[1:])
		hosts = splitList(strings.Join([]string{c.Env["address"], c.Env["vip_address"], flags.Get("address"), flags.Get("vip")}, ","))
	case "keepalived":
		for _, file := range configs {
			text, _ := n.ReadFile(file) // then it has no address yet
			hosts = append(hosts, keepalivedAddresses(text)...)
		}
	}
	for _, host := range hosts {
		n.VirtualAddresses = append(n.VirtualAddresses, VirtualAddress{probes.NormalHost(host), owner})
	}
}

// keepalivedAddresses returns the first address of each line in the virtual_ipaddress blocks.
func keepalivedAddresses(text []byte) []string {
	var addresses []string
	inside := false
	for _, row := range tableRows([]byte(strings.NewReplacer("{", "\n", "}", "\n}\n", "!", " #").Replace(string(text)))) {
		address, _, _ := strings.Cut(row[0], "/")
		switch {
		case strings.HasPrefix(row[0], "virtual_ipaddress"):
			inside = true
		case row[0] == "}":
			inside = false
		case inside && isAddress(address):
			addresses = append(addresses, address)
		}
	}
	return addresses
}
