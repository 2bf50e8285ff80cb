package propose

import (
	"net/netip"
	"slices"

	"readygate/cmd/readygate/internal/inspect/survey"
	"readygate/probes"
)

func (s *service) addDataDir(r rule) {
	dir, cert := s.Path(r.flag), ""
	if r.need == dataDir {
		if s.Flags.Get(r.flag) == "" && len(s.Problems) > 0 {
			return // the default would be a guess
		}
		if dir, cert = s.DataDir(), s.Path("cert-file"); dir == "" {
			s.gap("The data disk of %s: its data directory is not on the host.", s)
		}
	}
	if dir == "" || !s.fitsConfig(dir) || !s.fitsConfig(cert) {
		return
	}
	s.uses(Input{Flag: r.flag, File: dir})
	if !s.addMount(s.disk, dir) && r.need == dataDir {
		s.gap("The data disk of %s: %s is on the root file system. If a disk is to be mounted there, add a mount check.", s, dir)
	}
	s.disk.add(newCheck("etcd_data", paths("path", dir), text("user", s.user), paths("cert", cert)))
}

// addMount checks the disk that dir is on, and reports whether it has one of its own.
func (p *Proposal) addMount(d *draft, dir string) bool {
	m, ok := p.node.Disk(dir)
	if ok && p.fitsConfig(m.Path) && p.fitsConfig(m.Label+m.UUID) {
		d.add(newCheck("mount", paths("path", m.Path), text("label", m.Label), text("uuid", m.UUID), literal("writable", "true")))
		if m.Manual {
			p.gap("What mounts %s at boot: it is in %s, but neither fstab nor an enabled unit mounts it.", m.Path, m.Source)
		}
	}
	return ok
}

func (s *service) addAddresses(r rule) {
	if r.need == listenIP {
		s.addAddress(s.address, s.Flags.Get(r.flag))
		return
	}
	for _, listener := range probes.ParseEndpoints(s.Flags.List(r.flag), 0) {
		s.addAddress(s.address, listener.Host)
	}
}

// addAddress checks host, if it is an address that the node could lack and should have.
func (p *Proposal) addAddress(d *draft, host string) {
	address, err := netip.ParseAddr(host)
	moves := slices.ContainsFunc(p.node.VirtualAddresses, func(v survey.VirtualAddress) bool { return v.Host == probes.NormalHost(host) })
	if err == nil && !address.IsUnspecified() && !address.IsLoopback() && !moves {
		d.add(newCheck("address", text("ip", probes.NormalHost(host))))
	}
}

// addRoute follows the apiserver's choice of the address that it advertises. kubeadm always gives it one.
func (s *service) addRoute(r rule) {
	advertised, _ := netip.ParseAddr(s.Flags.Get(r.flag))
	bound, _ := netip.ParseAddr(s.Flags.Get("bind-address"))
	given := advertised.IsValid() && !advertised.IsUnspecified() || bound.IsValid() && !bound.IsUnspecified() && !bound.IsLoopback()
	if !given && s.node.Plan == nil && len(s.Problems) == 0 {
		c := defaultRoute()
		c.comment = "With no --" + r.flag + ", it takes the address of the default route, and exits if there is none."
		s.address.add(c)
	}
}

func defaultRoute() check { return newCheck("route", text("to", "default")) }
