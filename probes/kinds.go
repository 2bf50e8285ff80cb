// Package probes holds the kinds of check. Each observes one precondition and,
// when that does not hold, says what it found and what it wanted.
package probes

import (
	"readygate/gate"
	"readygate/gate/option"
	"readygate/probes/etcd"
	"readygate/probes/files"
	"readygate/probes/machine"
	"readygate/probes/pki"
	"readygate/probes/servers"
)

// Kinds returns every kind of check.
func Kinds() []option.Kind {
	return []option.Kind{
		{Name: "file", Doc: "A path, or every match of a glob, is as asked.", New: func() gate.Probe { return files.New(pki.CheckFormat) }},
		{Name: "cert", Doc: "A certificate is whole, in date and fit for its use.", New: func() gate.Probe { return &pki.Cert{} }},
		{Name: "keypair", Doc: "A private key belongs to a public key.", New: func() gate.Probe { return &pki.KeyPair{} }},
		{Name: "kubeconfig", Doc: "A kubeconfig loads, and its certificates are good.", New: func() gate.Probe { return &pki.Kubeconfig{} }},
		{Name: "etcd_data", Doc: "etcd can write its data, which has not vanished.", New: func() gate.Probe { return &etcd.Data{} }},
		{Name: "etcd", Doc: "A write to etcd commits.", New: func() gate.Probe { return etcd.New() }},
		{Name: "apiserver", Doc: "A kube-apiserver is healthy and ready.", New: func() gate.Probe { return &servers.APIServer{} }},
		{Name: "http", Doc: "A GET is answered as asked.", New: func() gate.Probe { return &servers.HTTP{} }},
		{Name: "tcp", Doc: "A TCP address accepts a connection, or is free.", New: func() gate.Probe { return &servers.TCP{} }},
		{Name: "unix", Doc: "A unix socket accepts a connection, or is free.", New: func() gate.Probe { return &servers.Unix{} }},
		{Name: "cri", Doc: "The container runtime says that it is ready.", New: func() gate.Probe { return &servers.CRI{} }},
		{Name: "mount", Doc: "That very path is a mount point.", New: func() gate.Probe { return &machine.Mount{} }},
		{Name: "address", Doc: "An IP address is assigned here and usable.", New: func() gate.Probe { return &machine.Address{} }},
		{Name: "route", Doc: "The kernel has a route.", New: func() gate.Probe { return &machine.Route{} }},
		{Name: "dns", Doc: "A name resolves.", New: func() gate.Probe { return &machine.DNS{} }},
		{Name: "hostname", Doc: "The host's name matches.", New: func() gate.Probe { return &machine.Hostname{} }},
		{Name: "clock", Doc: "The clock is synchronized, or past a date.", New: func() gate.Probe { return &machine.Clock{} }},
		{Name: "unit", Doc: "A systemd unit is active.", New: func() gate.Probe { return &machine.Unit{} }},
		{Name: "command", Doc: "A command exits 0.", New: func() gate.Probe { return &machine.Command{} }},
	}
}
