package cluster

import "readygate/gate"

// Config is the config's cluster key: how to find the other masters.
type Config struct {
	Etcd      gate.Name
	APIServer gate.Name       // empty if not given
	Masters   []gate.Endpoint // their apiservers, with port 0 for the same as on this node; empty if etcd's members are the masters
	Source    gate.Position
}
