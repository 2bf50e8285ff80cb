package survey

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// An Endpoint is where a server listens or a client connects.
type Endpoint struct {
	Host   string // a name or an address; "" for every address
	Port   int
	Socket string // in place of those two
}

func (e Endpoint) String() string {
	return cmp.Or(e.Socket, net.JoinHostPort(e.Host, strconv.Itoa(e.Port)))
}

// ParseEndpoint reads a URL or HOST:PORT. Without a port or a scheme it has defaultPort.
func ParseEndpoint(text string, defaultPort int) (Endpoint, bool) {
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return Endpoint{}, false
	}
	if strings.HasPrefix(u.Scheme, "unix") {
		return Endpoint{Socket: u.Host + u.Path}, u.Host+u.Path != ""
	}
	e := Endpoint{Host: normalHost(u.Hostname())}
	if e.Port, err = strconv.Atoi(u.Port()); err != nil {
		e.Port = cmp.Or(map[string]int{"http": 80, "https": 443}[u.Scheme], defaultPort)
	}
	if e.Host == "0.0.0.0" || e.Host == "::" {
		e.Host = ""
	}
	return e, u.Host != ""
}

// ParseEndpoints is ParseEndpoint for a list. It leaves out what it cannot read.
func ParseEndpoints(texts []string, defaultPort int) []Endpoint {
	var endpoints []Endpoint
	for _, text := range texts {
		if e, ok := ParseEndpoint(text, defaultPort); ok {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// EtcdPort is etcd's default client port.
const EtcdPort = 2379

// ClientURLs returns where an etcd listens for clients.
func (s *Service) ClientURLs() []string {
	return splitList(cmp.Or(s.Flags.Get("listen-client-urls"), "http://localhost:2379"))
}

// Listeners returns where the service listens, the main one first.
func (s *Service) Listeners() []Endpoint {
	if s.Role == Etcd {
		urls := slices.Concat(s.ClientURLs(), s.Flags.List("listen-client-http-urls"), s.Flags.List("listen-metrics-urls"),
			splitList(cmp.Or(s.Flags.Get("listen-peer-urls"), "http://localhost:2380")))
		listeners := ParseEndpoints(urls, EtcdPort)
		if s.Flags.Get("listen-client-urls") == "" && (s.Opaque || len(s.Problems) > 0) {
			listeners = append(listeners, Endpoint{Port: EtcdPort})
		}
		return listeners
	}
	on := func(host, port, otherwise string) []Endpoint {
		return ParseEndpoints([]string{net.JoinHostPort(s.Flags.Get(host), cmp.Or(s.Flags.Get(port), otherwise))}, 0)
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
func (s *Service) Members() []Endpoint {
	var names, urls []string
	for _, member := range splitList(s.Flags.Get("initial-cluster")) {
		if name, url, ok := strings.Cut(member, "="); ok && !slices.Contains(names, name) {
			names, urls = append(names, name), append(urls, url)
		}
	}
	return ParseEndpoints(urls, 0)
}

// DataDir returns the host's path of an etcd's data, or "".
func (s *Service) DataDir() string {
	return s.HostPath(cmp.Or(s.Flags.Get("data-dir"), cmp.Or(s.Flags.Get("name"), "default")+".etcd"))
}
