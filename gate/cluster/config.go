package cluster

import "readygate/gate"

// Config is the config's cluster key: how to find the other masters.
type Config struct {
	Etcd      gate.Name
	APIServer gate.Name // empty if not given
	Masters   []Master  // empty if etcd's members are the masters
	Source    gate.Position
}

// A Master is where a master's apiserver listens.
type Master struct {
	Host string
	Port uint16 // 0 for the same as on this node
}
