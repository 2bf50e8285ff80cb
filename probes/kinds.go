// Package probes holds the kinds of check. Each observes one precondition and,
// when that does not hold, says what it found and what it wanted.
package probes

import "readygate/gate/option"

// Kinds returns every kind of check.
func Kinds() []option.Kind {
	return []option.Kind{
		{Name: "file", Doc: "A path, or every match of a glob, is as asked.", New: func() option.Spec { return &File{AtLeast: 1} }},
		{Name: "cert", Doc: "A certificate is whole, in date and fit for its use.", New: func() option.Spec { return &Cert{} }},
		{Name: "keypair", Doc: "A private key belongs to a public key.", New: func() option.Spec { return &KeyPair{} }},
		{Name: "kubeconfig", Doc: "A kubeconfig loads, and its certificates are good.", New: func() option.Spec { return &Kubeconfig{} }},
		{Name: "etcd_data", Doc: "etcd can write its data, which has not vanished.", New: func() option.Spec { return &EtcdData{} }},
		{Name: "etcd", Doc: "A write to etcd commits.", New: func() option.Spec { return newEtcd() }},
		{Name: "apiserver", Doc: "A kube-apiserver is healthy and ready.", New: func() option.Spec { return &APIServer{} }},
		{Name: "http", Doc: "A GET is answered as asked.", New: func() option.Spec { return &HTTP{} }},
		{Name: "tcp", Doc: "A TCP address accepts a connection, or is free.", New: func() option.Spec { return &TCP{} }},
		{Name: "unix", Doc: "A unix socket accepts a connection, or is free.", New: func() option.Spec { return &Unix{} }},
		{Name: "cri", Doc: "The container runtime says that it is ready.", New: func() option.Spec { return &CRI{} }},
		{Name: "mount", Doc: "That very path is a mount point.", New: func() option.Spec { return &Mount{} }},
		{Name: "address", Doc: "An IP address is assigned here and usable.", New: func() option.Spec { return &Address{} }},
		{Name: "route", Doc: "The kernel has a route.", New: func() option.Spec { return &Route{} }},
		{Name: "dns", Doc: "A name resolves.", New: func() option.Spec { return &DNS{} }},
		{Name: "hostname", Doc: "The host's name matches.", New: func() option.Spec { return &Hostname{} }},
		{Name: "clock", Doc: "The clock is synchronized, or past a date.", New: func() option.Spec { return &Clock{} }},
		{Name: "unit", Doc: "A systemd unit is active.", New: func() option.Spec { return &Unit{} }},
		{Name: "command", Doc: "A command exits 0.", New: func() option.Spec { return &Command{} }},
	}
}
