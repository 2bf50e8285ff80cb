//go:build system

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

// System calls and the kernel's structures differ between the architectures, so this runs the kinds that use them.
func TestTheArm64BinaryUnderEmulation(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(fixture.Dir(t), "readygate")
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", binary, "./cmd/readygate")
	build.Dir, build.Env = fixture.Root(t), append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	qemu, etcd := fixture.Tool(t, "qemu-aarch64-static"), fixture.StartEtcd(t, fixture.EtcdOptions{TLS: true})
	h := newHost(t, fmt.Sprintf(`gates:
  keys:
    checks: [file: {path: DIR/key, owner: root, mode: 600, repair: true}]
  all:
    needs: keys
    checks:
      - {etcd: {endpoints: %q, ca: %s, cert: %s, key: %s}, timeout: 1m}
      - cert: {path: %[3]s, key: %[4]s, ca: %[2]s, readable_by: root}
      - tcp: %[5]s
      - address: 127.0.0.1
      - mount: /proc
      - dns: localhost
      - clock: {after: 2020-01-01}
      - command: "true"
    holds: [kube-apiserver]
    one_at_a_time: {until: served}
  served: {checks: [file: DIR/served]}
  never: {checks: [tcp: %s]}
`, etcd.Endpoints()[0], etcd.CA.CertFile, etcd.ClientCert.CertFile, etcd.ClientCert.KeyFile, etcd.Members[0].Address, fixture.FreeAddress(t)),
	).with(func(cmd *exec.Cmd) { cmd.Path, cmd.Args = qemu, append([]string{qemu, binary}, cmd.Args[1:]...) })

	contains(t, "the version", h.run("version").exits(0).Stdout, "arm64")
	h.run("wait", "keys", "--once").exits(1).endsSaying(keyMissing)
	h.serve()
	wait := h.start("exec", "all", "--turn", "--", "true").awaitSaying(keyMissing)
	h.touch("key")
	wait.end().exits(0)
	h.recorded(1, "repaired")
	h.recorded(1, "turn-taken")
	h.run("wait", "never", "--timeout=5s").exits(124).endsSaying("connection refused")
	h.run("bypass", "never", "--for=1h", "--reason=a test").exits(0)
	h.run("wait", "never").exits(0)
	h.stop()
	h.run("wait", "all").exits(0)
}
