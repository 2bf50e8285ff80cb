package config

import (
	"errors"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

// These types stand for values that have a decoder of their own.
type (
	// GateMap is the value of "gates".
	GateMap struct{}
	// CheckList is the value of "checks".
	CheckList struct{}
	// Turn is the value of "one_at_a_time".
	Turn struct{}
)

// FileKeys are the keys at the top of a file.
type FileKeys struct {
	ControlPlane ControlPlaneKeys `key:"control_plane" doc:"Derives gates from this node's units and manifests at each start: \"all\", a list of programs, or a mapping."`
	Gates        GateMap          `key:"gates" doc:"The gates, by name."`
	Cluster      ClusterKeys      `key:"cluster" doc:"How guard and status --cluster find the other masters."`
	EnvFiles     []string         `key:"env_files" doc:"Files of NAME=value lines that define the variables for ${NAME}. One with a leading \"-\" may be missing."`
}

// ControlPlaneKeys are the keys of control_plane's long form.
type ControlPlaneKeys struct {
	Programs   option.List `key:"programs" doc:"\"all\", which is the default, or a list such as [etcd, kube-apiserver]."`
	Enforce    *bool       `key:"enforce" doc:"With false, the derived holds only record what they would have held."`
	EtcdPrefix string      `key:"etcd_prefix" doc:"The prefix of every etcd check that has none of its own."`
	Without    option.List `key:"without" doc:"Derived gates, and files, that are reported but hold nothing."`
}

// GateKeys are the keys of a gate.
type GateKeys struct {
	Checks     CheckList       `key:"checks" doc:"What must hold for the gate to be open."`
	Needs      option.List     `key:"needs" doc:"Gates that must be open too."`
	Holds      option.List     `key:"holds" doc:"Services, and static pods as pod/NAME, that do not start until the gate is open."`
	Enforce    *bool           `key:"enforce" doc:"With false, the gate's holds only record what they would have held."`
	ProvidedBy gate.Unit       `key:"provided_by" doc:"The service or pod/NAME of this node that makes the gate's checks pass."`
	Timeout    time.Duration   `key:"timeout" doc:"How long a wait lasts, or \"never\". The default is 10 minutes."`
	StableFor  option.Duration `key:"stable_for" doc:"How long every check must have passed without a break."`
	OneAtATime Turn            `key:"one_at_a_time" doc:"Makes masters take turns to start the held services."`
}

// TurnKeys are the keys of one_at_a_time.
type TurnKeys struct {
	Until   gate.Name `key:"until" required:"one_at_a_time: {until: GATE}" doc:"The gate whose opening ends a turn. It must look at this node."`
	MaxTurn Period    `key:"max_turn" doc:"The longest that a turn lasts. The default is 5 minutes."`
	Lock    gate.Name `key:"lock" doc:"The lock's name in etcd. The default is the gate's name."`
}

// CheckKeys are the keys that a check may have beside its kind.
type CheckKeys struct {
	ID        string `key:"id" doc:"Names the check in messages and metrics. The default is its kind and main option."`
	Advisory  bool   `key:"advisory" doc:"The check is reported and exported, but never closes the gate."`
	Interval  Period `key:"interval" doc:"The time between runs."`
	Timeout   Period `key:"timeout" doc:"How long one run may take. The default is 5 seconds."`
	StartOnly bool   `key:"start_only" doc:"The started service itself makes the check false, so it counts only for a wait on this very gate."`
}

// A Period is a duration above zero.
type Period time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) error {
	d, err := option.ParseDuration(string(text))
	if err == nil && d == 0 {
		return errors.New("must be longer than 0; leave it out for the default")
	}
	*p = Period(d)
	return err
}
