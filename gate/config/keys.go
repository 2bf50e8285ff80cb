package config

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"readygate/gate"
	"readygate/gate/option"
)

const (
	keyCluster  = "cluster"
	keyEnvFiles = "env_files"
	keyGates    = "gates"
)

// These types stand for values that have a decoder of their own.
type (
	// GateMap is the value of "gates".
	GateMap struct{}
	// CheckList is the value of "checks".
	CheckList struct{}
)

// FileKeys are the keys at the top of a file.
type FileKeys struct {
	Gates    GateMap     `key:"gates" doc:"The gates, by name."`
	Cluster  ClusterKeys `key:"cluster" doc:"How guard and status --cluster find the other masters."`
	EnvFiles []string    `key:"env_files" doc:"Files of NAME=value lines that define the variables for ${NAME}. One with a leading \"-\" may be missing."`
}

// GateKeys are the keys of a gate.
type GateKeys struct {
	Checks     CheckList       `key:"checks" doc:"What must hold for the gate to be open."`
	Needs      option.List     `key:"needs" doc:"Gates that must be open too."`
	Holds      option.List     `key:"holds" doc:"Services, and static pods as pod/NAME, that do not start until the gate is open."`
	Enforce    *bool           `key:"enforce" doc:"With false, the gate's holds only record what they would have held."`
	ProvidedBy option.Held     `key:"provided_by" doc:"The service or pod/NAME of this node that makes the gate's checks pass."`
	Timeout    WaitTimeout     `key:"timeout" doc:"How long a wait lasts, or \"never\". The default is 10 minutes."`
	StableFor  option.Duration `key:"stable_for" doc:"How long every check must have passed without a break."`
	OneAtATime TurnKeys        `key:"one_at_a_time" doc:"Makes masters take turns to start the held services."`
}

// TurnKeys are the keys of one_at_a_time.
type TurnKeys struct {
	Until   string `key:"until" doc:"The gate whose opening ends a turn. It must look at this node."`
	MaxTurn Period `key:"max_turn" doc:"The longest that a turn lasts. The default is 5 minutes."`
	Lock    string `key:"lock" doc:"The lock's name in etcd. The default is the gate's name."`
}

// CheckKeys are the keys that a check may have beside its kind.
type CheckKeys struct {
	ID        string `key:"id" doc:"Names the check in messages and metrics. The default is its kind and main option."`
	Advisory  bool   `key:"advisory" doc:"The check is reported and exported, but never closes the gate."`
	Interval  Period `key:"interval" doc:"The time between runs."`
	Timeout   Period `key:"timeout" doc:"How long one run may take. The default is 5 seconds."`
	StartOnly bool   `key:"start_only" doc:"The started service itself makes the check false, so it counts only for a wait on this very gate."`
}

func fieldsOf[T any]() []option.Field { return option.Fields(reflect.TypeFor[T]()) }

// A WaitTimeout is a duration above zero, or "never".
type WaitTimeout time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *WaitTimeout) UnmarshalText(text []byte) error {
	d, err := option.ParseTimeout(string(text))
	*t = WaitTimeout(d)
	return err
}

// A Period is a duration above zero.
type Period time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), option.Duration(gate.Never).String()) {
		return errors.New(`only a gate's timeout can be "never"; want a duration such as 30s`)
	}
	d, err := option.ParseDuration(string(text))
	if err == nil && d == 0 {
		return errors.New("must be longer than 0; leave it out for the default")
	}
	*p = Period(d)
	return err
}
