package derive

import (
	"net/netip"
	"slices"
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/endpoint"
)

// addData checks etcd's data and its log, each with its disk.
func (s *service) addData(rule) {
	if !s.Knows("data-dir", "wal-dir") || s.Flags.Get("data-dir") == "" && !s.Knows("name") {
		return // the default would be a guess
	}
	dir, wal, cert := s.dataDir("data-dir", s.DataDirName()), s.dataDir("wal-dir", s.Flags.Get("wal-dir")), s.Path("cert-file")
	if dir != "" && s.fitsConfig(cert) {
		s.disk.add(s.source, "etcd_data", set("path", dir), set("wal_dir", wal), set("user", s.user), set("cert", cert))
	}
}

// dataDir checks the disk of one of etcd's directories, and returns the host's path of it, or "".
func (s *service) dataDir(flag, name string) string {
	switch dir := s.HostPath(name); {
	case s.InNoVolume(name):
		s.fail(s.disk, flag, name, "which is in no volume of %s, so etcd would start empty, and lose all at its next start: mount the data there", s)
	case dir != "" && s.ReadOnly(name):
		s.fail(s.disk, flag, name, "which %s mounts read-only", s)
	case dir == "" && name != "":
		s.cannotTell("the data disk of %s: %s is not on the host", s, name)
	case dir != "" && s.fitsConfig(dir):
		s.uses(Input{Flag: flag, File: dir, Made: true})
		s.addMount(s.disk, dir, s.from(flag))
		return dir
	}
	return ""
}

// addMount checks the disk that dir is declared to be on, unless that is the root file system.
func (s *service) addMount(d *draft, dir, from string) {
	m, ok := s.node.Disk(dir)
	if at := s.node.MountedAt(dir); len(at) > len(m.Path) {
		s.cannotTell("what mounts %s, which has the data of %s: neither fstab nor a mount unit declares it", at, s)
	}
	if !ok || !s.fitsConfig(m.Path) || !s.fitsConfig(m.Label+m.UUID) {
		return
	}
	c := d.add(from, "mount", set("path", m.Path), set("label", m.Label), set("uuid", m.UUID), set("writable", "true"))
	if c.advisory = m.Manual; m.Manual {
		s.cannotTell("what mounts %s at boot: it is in %s, but is not enabled there, so it is only reported", m.Path, m.Source)
	}
}

// addAddresses checks those of hosts that are addresses which the node could lack.
func addAddresses(d *draft, from string, hosts ...string) {
	for _, host := range hosts {
		if address, err := netip.ParseAddr(host); err == nil && !address.IsUnspecified() && !address.IsLoopback() {
			d.add(from, "address", set("ip", endpoint.NormalHost(host)))
		}
	}
}

// addListeners checks that the node has each address where the service will listen, and that no other program listens there.
func (s *service) addListeners() {
	shares := s.Flags.Bool("permit-port-sharing", false) || s.Flags.Bool("socket-reuse-port", false)
	proxied := s.Contained() && !s.Unit.IsPod() // docker-proxy may listen for it
	for _, at := range s.Listeners() {
		urlFlags := slices.DeleteFunc([]string{"listen-client-urls", "listen-client-http-urls", "listen-metrics-urls", "listen-peer-urls"},
			func(flag string) bool {
				return !slices.Contains(endpoint.ParseAll(s.Flags.List(flag), node.EtcdPort), at)
			})
		from := s.from(append(urlFlags, "bind-address", "secure-port")...)
		at.Host = strings.Replace(at.Host, "localhost", "127.0.0.1", 1)
		if _, err := netip.ParseAddr(at.Host); at.Port == 0 || at.Host != "" && (err != nil || s.node.BindsAnyAddress(at.Host)) {
			continue
		}
		if addAddresses(s.address, from, at.Host); !shares && !proxied && len(s.Unknown) == 0 {
			s.address.add(from, "tcp", set("address", at.String()), set("free", "true"), set("except", gate.AppendNew([]string{string(s.Role)}, s.Process)...))
		}
	}
}

// addRoute follows the apiserver's choice of the address that it advertises. kubeadm always gives it one.
func (s *service) addRoute(r rule) {
	advertised, _ := netip.ParseAddr(s.Flags.Get(r.flag))
	bound, _ := netip.ParseAddr(s.Flags.Get("bind-address"))
	given := advertised.IsValid() && !advertised.IsUnspecified() || bound.IsValid() && !bound.IsUnspecified() && !bound.IsLoopback()
	if !given && s.Knows(r.flag, "bind-address") {
		c := s.address.add(s.source, "route", set("to", "default"))
		c.comment = "With no --" + r.flag + ", it takes the address of the default route, and exits if there is none."
	}
}
