package survey

import (
	"go.yaml.in/yaml/v3"

	"readygate/probes/kubeconfig"
)

// Kubeconfig reads one of the node's kubeconfigs.
func (n *Node) Kubeconfig(path string) (*kubeconfig.Config, error) {
	text, err := n.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return kubeconfig.Parse(path, text)
}

// KubeconfigOf returns the path of the kubeconfig that a client of the apiserver uses, or "".
func (n *Node) KubeconfigOf(s *Service) string {
	if s.Role != Scheduler || s.Path("config") == "" {
		return s.Path("kubeconfig")
	}
	var config struct {
		Connection struct{ Kubeconfig string } `yaml:"clientConnection"`
	}
	if text, err := n.ReadFile(s.Path("config")); err != nil || yaml.Unmarshal(text, &config) != nil || config.Connection.Kubeconfig == "" {
		return s.Path("kubeconfig")
	}
	return s.HostPath(config.Connection.Kubeconfig)
}
