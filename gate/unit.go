package gate

import "strings"

// A Unit names what a gate can hold: a systemd unit such as "etcd.service",
// or a static pod such as "pod/etcd".
type Unit string

const podPrefix = "pod/"

// PodUnit returns the Unit of the static pod whose manifest has this metadata.name.
func PodUnit(name string) Unit { return Unit(podPrefix + name) }

// Pod returns the pod's own name, if u is a pod.
func (u Unit) Pod() (name string, ok bool) { return strings.CutPrefix(string(u), podPrefix) }

// IsPod reports whether u is a static pod.
func (u Unit) IsPod() bool { return strings.HasPrefix(string(u), podPrefix) }
