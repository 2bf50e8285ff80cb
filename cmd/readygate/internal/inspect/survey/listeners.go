package survey

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"readygate/probes"
)

// EtcdPort is etcd's default client port.
const EtcdPort = 2379

// ClientURLs returns where an etcd listens for clients.
func (s *Service) ClientURLs() []string {
	return splitList(cmp.Or(s.Flags.Get("listen-client-urls"), "http://localhost:2379"))
}

// Listeners returns where the service listens, the main one first.
func (s *Service) Listeners() []probes.Endpoint {
	if s.Role == Etcd {
		urls := slices.Concat(s.ClientURLs(), s.Flags.List("listen-client-http-urls"), s.Flags.List("listen-metrics-urls"),
			splitList(cmp.Or(s.Flags.Get("listen-peer-urls"), "http://localhost:2380")))
		listeners := probes.ParseEndpoints(urls, EtcdPort)
		if s.Flags.Get("listen-client-urls") == "" && (s.Opaque || len(s.Problems) > 0) {
			listeners = append(listeners, probes.Endpoint{Port: EtcdPort})
		}
		return listeners
	}
	on := func(host, port, otherwise string) []probes.Endpoint {
		number, err := strconv.Atoi(cmp.Or(s.Flags.Get(port), otherwise))
		if err != nil {
			return nil
		}
		return []probes.Endpoint{probes.EndpointAt(s.Flags.Get(host), number)}
	}
	switch s.Role {
	case Kubelet:
		return append(on("address", "port", "10250"), on("healthz-bind-address", "healthz-port", "10248")...)
	case Scheduler:
		return on("bind-address", "secure-port", "10259")
	case ControllerManager:
		return on("bind-address", "secure-port", "10257")
	default:
		return append(on("bind-address", "secure-port", "6443"), on("insecure-bind-address", "insecure-port", "0")...)
	}
}

// Members returns the peer addresses in an etcd's initial-cluster, one for each member.
func (s *Service) Members() []probes.Endpoint {
	var names, urls []string
	for _, member := range splitList(s.Flags.Get("initial-cluster")) {
		if name, url, ok := strings.Cut(member, "="); ok && !slices.Contains(names, name) {
			names, urls = append(names, name), append(urls, url)
		}
	}
	return probes.ParseEndpoints(urls, 0)
}

// DataDir returns the host's path of an etcd's data, or "".
func (s *Service) DataDir() string {
	return s.HostPath(cmp.Or(s.Flags.Get("data-dir"), cmp.Or(s.Flags.Get("name"), "default")+".etcd"))
}
