package node

import (
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
	"readygate/units/pod"
)

func TestKubeletsEndpointDecidesTheRuntime(t *testing.T) {
	const containerd, crio = "unix:///run/containerd/containerd.sock", "unix:///var/run/crio/crio.sock"
	for _, c := range []struct {
		installed, endpoint string
		want                pod.Kind
		refusal             string
	}{
		{"crio", "", pod.CRIO, ""},
		{"crio", crio, pod.CRIO, ""},
		{"crio", containerd, pod.Containerd, "containerd is not installed"},
		{"containerd crio", "", pod.Containerd, ""},
		{"containerd crio", containerd, pod.Containerd, ""},
		{"containerd crio", crio, pod.CRIO, ""},
		{"containerd crio", "unix:///run/cri-dockerd.sock", pod.Containerd, "kubelet uses /run/cri-dockerd.sock"},
	} {
		root := t.TempDir()
		for program := range strings.FieldsSeq(c.installed) {
			fixture.WriteFile(t, filepath.Join(root, "usr/bin", program), "containerd/containerd/v2/", 0o755)
		}
		fixture.WriteFile(t, filepath.Join(root, "var/lib/kubelet/config.yaml"), "containerRuntimeEndpoint: "+c.endpoint, 0o644)
		n, err := Read(root)
		fixture.Must(t, err)
		got, err := n.ContainerRuntime()
		if got.Kind != c.want || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %s and %v", c, got.Kind, err)
		}
	}
}
