package node

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"readygate/gate"
	"readygate/probes/endpoint"
)

// EtcdPort is etcd's default client port.
const EtcdPort = 2379

// ClientURLs returns where an etcd listens for clients.
func (s *Service) ClientURLs() []string {
	return splitList(cmp.Or(s.Flags.Get("listen-client-urls"), "http://localhost:2379"))
}

// Listeners returns where the service listens, the main one first.
func (s *Service) Listeners() []gate.Endpoint {
	on := func(host, port, otherwise string) []gate.Endpoint {
		number, err := strconv.Atoi(cmp.Or(s.Flags.Get(port), otherwise))
		if err != nil {
			return nil
		}
		return []gate.Endpoint{endpoint.At(s.Flags.Get(host), number)}
	}
	switch s.Role {
	case Etcd:
		urls := slices.Concat(s.ClientURLs(), s.Flags.List("listen-client-http-urls"), s.Flags.List("listen-metrics-urls"),
			splitList(cmp.Or(s.Flags.Get("listen-peer-urls"), "http://localhost:2380")))
		if !s.Knows("listen-client-urls") {
			urls = append(urls, "http://0.0.0.0:2379")
		}
		return endpoint.ParseAll(urls, EtcdPort)
	case Kubelet:
		return append(on("address", "port", "10250"), on("healthz-bind-address", "healthz-port", "10248")...)
	case Scheduler:
		return on("bind-address", "secure-port", "10259")
	case ControllerManager:
		return on("bind-address", "secure-port", "10257")
	}
	return append(on("bind-address", "secure-port", "6443"), on("insecure-bind-address", "insecure-port", "0")...)
}

// Members returns the peer addresses in an etcd's initial-cluster, one for each member.
func (s *Service) Members() []gate.Endpoint {
	var names, urls []string
	for _, member := range splitList(s.Flags.Get("initial-cluster")) {
		if name, url, ok := strings.Cut(member, "="); ok && !slices.Contains(names, name) {
			names, urls = append(names, name), append(urls, url)
		}
	}
	return endpoint.ParseAll(urls, 0)
}

// DataDirName returns an etcd's data directory, by the name that it opens.
func (s *Service) DataDirName() string {
	return cmp.Or(s.Flags.Get("data-dir"), cmp.Or(s.Flags.Get("name"), "default")+".etcd")
}

// DataDir returns the host's path of an etcd's data, or "".
func (s *Service) DataDir() string { return s.HostPath(s.DataDirName()) }
