package kubeadm

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"readygate/cmd/readygate/internal/inspect/survey"
)

// A master gathers the static pods that kubeadm will write. It has only those
// of their flags that name a file or an address, or say how to ask the server.
type master struct {
	*survey.Plan
	node      *survey.Node
	cluster   document
	address   netip.Addr // not valid if kubeadm is to choose it
	port      int
	mayBeIPv6 bool
	skipped   []string // phases
	pki       string
}

func (m *master) unknown(format string, args ...any) {
	m.Unknown = append(m.Unknown, fmt.Sprintf(format, args...))
}

func url(address netip.Addr, port int) string {
	return "https://" + netip.AddrPortFrom(address, uint16(port)).String()
}

func (m *master) addPods() {
	m.pki = m.cluster.get("certificatesDir").path("/etc/kubernetes/pki")
	if m.address.IsValid() && !m.address.IsUnspecified() {
		m.Server = url(m.address, m.port)
	} else {
		m.address = netip.Addr{}
		m.unknown("The node's address: with no advertiseAddress, kubeadm takes that of the default route. No check names it. To add it, run init again after kubeadm.")
	}
	if m.Assumed {
		m.unknown("The cluster's settings, since a join has no ClusterConfiguration. Assumed: certificates in %s, etcd on this node with its data in /var/lib/etcd, "+
			"and no extraArgs. If that is wrong, add the cluster's ClusterConfiguration to the file.", m.pki)
	}
	m.addAPIServer(m.addEtcd())

	controllers := m.client("controller-manager")
	controllers["client-ca-file"], controllers["root-ca-file"] = m.file("ca.crt"), m.file("ca.crt")
	controllers["requestheader-client-ca-file"], controllers["service-account-private-key-file"] = m.file("front-proxy-ca.crt"), m.file("sa.key")
	// A CA whose key is kept elsewhere is an external one, and signs nothing here.
	if !m.node.Exists(m.pki+"/ca.crt") || m.node.Exists(m.pki+"/ca.key") {
		controllers["cluster-signing-cert-file"], controllers["cluster-signing-key-file"] = m.file("ca.crt"), m.file("ca.key")
	}
	m.add(survey.ControllerManager, "control-plane/controller-manager", m.cluster.get("controllerManager"), controllers, m.pki, controllers.Get("kubeconfig"), systemCerts)
	scheduler := m.client("scheduler")
	m.add(survey.Scheduler, "control-plane/scheduler", m.cluster.get("scheduler"), scheduler, scheduler.Get("kubeconfig"))
}

const systemCerts = "/etc/ssl/certs"

func (m *master) file(name string) []string { return []string{m.pki + "/" + name} }

func (m *master) client(name string) survey.Flags {
	kubeconfig := []string{"/etc/kubernetes/" + name + ".conf"}
	return survey.Flags{"bind-address": {"127.0.0.1"}, "kubeconfig": kubeconfig, "authentication-kubeconfig": kubeconfig, "authorization-kubeconfig": kubeconfig}
}

// addEtcd adds the local member, if there is one. It returns the apiserver's flags for reaching etcd.
func (m *master) addEtcd() survey.Flags {
	if external := m.cluster.get("etcd", "external"); external.isSet() {
		endpoints := external.get("endpoints").texts()
		if len(endpoints) == 0 {
			external.fail("%s has no endpoints", external.name)
		}
		return survey.Flags{
			"etcd-servers": {strings.Join(endpoints, ",")}, "etcd-cafile": {external.get("caFile").path("")},
			"etcd-certfile": {external.get("certFile").path("")}, "etcd-keyfile": {external.get("keyFile").path("")},
		}
	}
	client := survey.Flags{"etcd-cafile": m.file("etcd/ca.crt"), "etcd-certfile": m.file("apiserver-etcd-client.crt"), "etcd-keyfile": m.file("apiserver-etcd-client.key")}
	// kubeadm makes both for a local etcd. The first alone was put there for an external one.
	if m.Assumed && m.node.Exists(client.Get("etcd-certfile")) && !m.node.Exists(m.pki+"/etcd/server.crt") {
		m.unknown("Where etcd is: %s is there before the join, so it is taken to be external after all.", client.Get("etcd-certfile"))
		return client
	}

	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if m.address.Is6() {
		loopback = netip.IPv6Loopback()
	}
	local := m.cluster.get("etcd", "local")
	data, own := local.get("dataDir").path("/var/lib/etcd"), url(loopback, survey.EtcdPort)
	if !m.address.IsValid() && m.mayBeIPv6 {
		own += "," + url(netip.IPv6Loopback(), survey.EtcdPort) // kubeadm takes the family of the address that it chooses
	}
	flags := survey.Flags{
		"data-dir": {data}, "listen-client-urls": {own}, "listen-metrics-urls": {"http://" + netip.AddrPortFrom(loopback, 2381).String()},
		"cert-file": m.file("etcd/server.crt"), "key-file": m.file("etcd/server.key"), "trusted-ca-file": m.file("etcd/ca.crt"),
		"peer-cert-file": m.file("etcd/peer.crt"), "peer-key-file": m.file("etcd/peer.key"), "peer-trusted-ca-file": m.file("etcd/ca.crt"),
	}
	if m.address.IsValid() {
		clients, peers := url(m.address, survey.EtcdPort), url(m.address, 2380)
		flags["listen-client-urls"], flags["advertise-client-urls"] = []string{own + "," + clients}, []string{clients}
		flags["listen-peer-urls"], flags["initial-advertise-peer-urls"] = []string{peers}, []string{peers}
	}
	m.add(survey.Etcd, "etcd/local", local, flags, data, m.pki+"/etcd")
	m.Files = append(m.Files, m.pki+"/etcd/healthcheck-client.crt")

	client["etcd-servers"] = []string{own}
	if given := m.cluster.args(local.get("extraArgs"), survey.Flags{})["advertise-client-urls"]; given != nil {
		client["etcd-servers"] = given
	}
	return client
}

func (m *master) addAPIServer(flags survey.Flags) {
	shared := []string{m.pki, systemCerts}
	for _, flag := range []string{"etcd-cafile", "etcd-certfile", "etcd-keyfile"} {
		if flags.Get(flag) != "" {
			shared = append(shared, flags.Get(flag))
		}
	}
	for flag, name := range map[string]string{
		"tls-cert-file": "apiserver.crt", "tls-private-key-file": "apiserver.key", "client-ca-file": "ca.crt",
		"kubelet-client-certificate": "apiserver-kubelet-client.crt", "kubelet-client-key": "apiserver-kubelet-client.key",
		"proxy-client-cert-file": "front-proxy-client.crt", "proxy-client-key-file": "front-proxy-client.key", "requestheader-client-ca-file": "front-proxy-ca.crt",
		"service-account-key-file": "sa.pub", "service-account-signing-key-file": "sa.key",
	} {
		flags[flag] = m.file(name)
	}
	flags["secure-port"], flags["authorization-mode"] = []string{strconv.Itoa(m.port)}, []string{"Node,RBAC"}
	if m.address.IsValid() {
		flags["advertise-address"] = []string{m.address.String()}
	}
	m.add(survey.APIServer, "control-plane/apiserver", m.cluster.get("apiServer"), flags, shared...)
}

// add adds a pod as its section of the ClusterConfiguration changes it. It sees the shared paths where the host has them.
func (m *master) add(role survey.Role, phase string, section value, flags survey.Flags, shared ...string) {
	if parent, _, _ := strings.Cut(phase, "/"); slices.Contains(m.skipped, phase) || slices.Contains(m.skipped, parent) {
		m.unknown("What runs %s, since the phase %s is skipped.", role, phase)
		return
	}
	pod := survey.PlannedPod{Role: role, Flags: m.cluster.args(section.get("extraArgs"), flags), Env: map[string]string{}, Volumes: map[string]string{}}
	for _, path := range shared {
		pod.Volumes[path] = path
	}
	for _, volume := range section.get("extraVolumes").items("a list") {
		inside, host := volume.get("mountPath").path(""), volume.get("hostPath").path("")
		if inside == "" || host == "" {
			volume.fail("%s needs a hostPath and a mountPath", volume.name)
		}
		pod.Volumes[inside] = host
	}
	for _, variable := range section.get("extraEnvs").items("a list") {
		pod.Env[variable.get("name").text()] = variable.get("value").text()
	}
	m.Pods = append(m.Pods, pod)
}
