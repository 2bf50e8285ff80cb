package derive

import (
	"encoding/json"
	"slices"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
	"readygate/probes/files"
)

// A memory is what is kept from one derivation for the next.
type memory struct {
	Units    []gate.Unit     `json:"units,omitempty"` // that run a program, or may, under whatever name
	Services []*node.Service `json:"services,omitempty"`
	// Encryption has the --encryption-provider-config that each apiserver last had.
	Encryption map[gate.Unit]string `json:"encryption,omitempty"`
}

// decodeMemory takes a damaged memory for none: it only bridges edits.
func decodeMemory(text []byte) (m memory) {
	if json.Unmarshal(text, &m) != nil || slices.Contains(m.Services, nil) {
		return memory{}
	}
	return m
}

// remember brings back the programs whose declarations are away or not whole,
// and returns what is to be kept of the node.
func (p *plane) remember(last memory) memory {
	for _, s := range last.Services {
		if why := p.whyStale(s); why != "" {
			p.node.Replace(s.Unit, s)
			p.stale = append(p.stale, s.Unit)
			p.note(gate.Stale, s.Unit, "%s is judged as it was last declared: %s", s, why)
		}
	}
	now := memory{Units: p.node.Units, Encryption: map[gate.Unit]string{}}
	for _, s := range p.node.Services {
		if s.Broken == "" && s.Role != node.Kubelet {
			now.Services = append(now.Services, s)
		}
		if file := s.Path(encryptionFlag); file != "" {
			now.Encryption[s.Unit] = file
		} else if file := last.Encryption[s.Unit]; file != "" && p.node.Exists(file) {
			now.Encryption[s.Unit] = file
		}
	}
	p.memory, _ = json.Marshal(now) // it has only text
	return now
}

// whyStale says why last still stands for its program, or returns "".
func (p *plane) whyStale(last *node.Service) string {
	if now := p.node.Service(last.Unit); now != nil {
		if now.Cut {
			return now.Broken
		}
		return ""
	}
	for _, pod := range p.node.Pods {
		if gate.PodUnit(pod.Name) == last.Unit {
			return pod.Cut // or else it runs something else now
		}
	}
	for _, gap := range p.node.Gaps {
		if gap.Unit == last.Unit || last.Unit.IsPod() && files.Within(last.Source.File, gap.At.File) {
			return gap.Err.Error()
		}
	}
	// A pod is restarted by moving its manifest away and back. `kubeadm reset` takes the certificates too.
	own := []string{last.Path("cert-file"), last.Path("peer-cert-file"), last.Path("tls-cert-file"), p.node.KubeconfigOf(last)}
	moved := slices.ContainsFunc(p.node.Services, func(s *node.Service) bool { return s.Source.File == last.Source.File })
	if last.Unit.IsPod() && !moved && slices.ContainsFunc(own, p.node.Exists) {
		return last.Source.File + " is gone"
	}
	return ""
}
