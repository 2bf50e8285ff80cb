package node

import (
	"path"
	"strings"
	"testing"

	"readygate/gate"
	"readygate/probes/endpoint"
)

// emptyNode has no files, so that a parser's input is all that it reads.
func emptyNode(f *testing.F) func() *Node {
	root := f.TempDir()
	return func() *Node { return &Node{Root: root} }
}

func FuzzManifest(f *testing.F) {
	f.Add(`{kind: Pod, metadata: {name: a}, spec: {hostNetwork: true, containers: [{command: [sh, -c, "etcd --data-dir $(D) --listen-client-urls=http://[::]:1"], ` +
		`env: [{name: D, value: /d/x}], volumeMounts: [{name: v, mountPath: /d}]}], volumes: [{name: v, hostPath: {path: /h}}]}}`)
	f.Add(`{kind: Pod, metadata: {name: a}, spec: {containers: [{image: "r/kube-apiserver:1", args: [--secure-port, "1"], ports: [{hostPort: 1}]}]}}`)
	newNode := emptyNode(f)
	f.Fuzz(func(t *testing.T, text string) {
		pod, err := newNode().ReadManifest("/pod.yaml", []byte(text))
		if err != nil {
			return
		}
		for _, s := range pod.Services {
			s.Listeners()
			s.Members()
			if dir := s.DataDir(); dir != "" && !path.IsAbs(dir) {
				t.Errorf("the data directory %q is relative", dir)
			}
		}
	})
}

func FuzzFiles(f *testing.F) {
	f.Add("LABEL=a\\040b /x\\04 ext4 noauto # c\n/dev/disk/by-label/\\x20 /y")
	f.Add("name: a\nclient-transport-security: {cert-file: &a /a}\npeer-transport-security: {cert-file: *a}")
	f.Add("https://u:p@[::1%25eth0]:1/a")
	f.Fuzz(func(t *testing.T, text string) {
		for _, m := range parseFstab([]byte(text)) {
			if !path.IsAbs(m.Path) {
				t.Errorf("the mount point %q is relative", m.Path)
			}
		}
		flags, _ := parseEtcdConfig([]byte(text))
		for name := range flags {
			if flags.Get(name) == "" {
				t.Errorf("an empty %s hides the default", name)
			}
		}
		if e, ok := endpoint.Parse(text, 1); ok && strings.Contains(e.Host, "@") {
			t.Errorf("%q kept its user: %v", text, e)
		}
		if got := gate.Printable(text); strings.ContainsAny(got, "\n\r\x00\x1b\u2028") {
			t.Errorf("%q is not printable", got)
		}
	})
}
