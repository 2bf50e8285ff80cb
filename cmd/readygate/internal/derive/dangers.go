package derive

import (
	"strings"

	"readygate/cmd/readygate/internal/node"
	"readygate/gate"
)

const encryptionFlag = "encryption-provider-config"

// noteDangers names what no check can see, since the program would start, or is not held for it.
func (p *plane) noteDangers(now memory) {
	for _, s := range p.services {
		if s.Role == node.Etcd && s.Flags.Bool("force-new-cluster", false) {
			p.note(gate.Danger, s.Unit, "%s has --force-new-cluster, so its next start throws the other members out: remove the flag from %s", s, s.Source.File)
		}
		if file := now.Encryption[s.Unit]; file != "" && s.Flags.Get(encryptionFlag) == "" && s.Knows(encryptionFlag) {
			p.note(gate.Danger, s.Unit, "%s has lost its --%s, so after its next start it cannot read what is encrypted, and stores secrets in the clear: "+
				"put the flag back or, if all is decrypted, delete %s", s, encryptionFlag, file)
		}
	}
	for _, pod := range p.node.Pods {
		if len(pod.Shadows) > 0 {
			p.note(gate.Danger, gate.PodUnit(pod.Name), "kubelet runs %s from %s, and not from %s: move all but one out of %s",
				pod, pod.Source.File, strings.Join(pod.Shadows, " or "), p.node.PodPath)
		}
	}
	for _, kubelet := range p.node.All(node.Kubelet) {
		if flag, file := p.lackOf(kubelet); file != "" {
			p.note(gate.Danger, kubelet.Unit, "%s cannot start again: %s is gone, which it needs for its --%s", kubelet, file, flag)
		}
	}
}

// lackOf returns a missing file without which kubelet exits. It is no check, since
// kubelet lacks them all until kubeadm has run, and the boot must get that far.
func (p *plane) lackOf(kubelet *node.Service) (flag, file string) {
	kubeconfig := kubelet.Path("kubeconfig")
	if kubelet.Opaque || len(p.node.Pods) == 0 && !p.node.Exists(kubeconfig) {
		return "", ""
	}
	if config := kubelet.Path("config"); config != "" && !p.node.Exists(config) {
		return "config", config
	}
	if kubeconfig == "" || p.node.Exists(kubelet.Path("bootstrap-kubeconfig")) {
		return "", ""
	}
	needed := []string{kubeconfig}
	if context, err := p.node.Kubeconfig(kubeconfig); err == nil && !kubelet.Contained() {
		needed = append(needed, context.Files()...)
	}
	for _, file := range needed {
		if !p.node.Exists(file) {
			return "kubeconfig", file
		}
	}
	return "", ""
}
