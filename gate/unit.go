package gate

import (
	"strings"
	"time"
)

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

// AsUnit returns the unit or pod that a name stands for, unless a gate has that very name.
func (n Name) AsUnit() (Unit, bool) {
	return Unit(n), Unit(n).IsPod() || strings.HasSuffix(string(n), ".service")
}

// A RunPhase is how far a unit or pod has come.
type RunPhase int

// The phases.
const (
	NotInstalled RunPhase = iota
	Stopped
	Starting // which includes its wait
	Running
	Failed // also while it waits to be restarted
)

// A RunState is what systemd or the container runtime says of a unit or pod.
type RunState struct {
	Phase RunPhase
	// Failures counts the runs that have failed since it last stayed up.
	Failures int
	// Run is new with each start, and empty unless it is Running.
	Run string
	// Started is when that run began.
	Started time.Time
	// Stopping says that it is going down, or that this may be queued.
	Stopping bool
	// LastError is the program's own last error line, while Failures is above 0.
	LastError string
}

// StayedUp is how long a unit or pod must run for its earlier failures not to count.
const StayedUp = 2 * time.Minute

// A Launch is what the container runtime is about to run for a held pod. Where
// the pod's manifest says otherwise, the start is judged by this.
type Launch struct {
	Args []string `json:"args"`
	Env  []string `json:"env,omitempty"`
	Dir  string   `json:"dir,omitempty"`
	User string   `json:"user,omitempty"` // UID:GID
	// Mounts has the host's path for each path in the container that is bound to one.
	Mounts map[string]string `json:"mounts,omitempty"`
	// InImage has the absolute paths named in Args that the image itself has.
	InImage []string `json:"in_image,omitempty"`
}

// Describe names a unit or a static pod in a sentence.
func (u Unit) Describe() string {
	if pod, ok := u.Pod(); ok {
		return "the static pod " + pod
	}
	return string(u)
}
