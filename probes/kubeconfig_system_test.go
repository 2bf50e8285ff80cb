//go:build system

package probes

import (
	"os/exec"
	"testing"

	"readygate/test/fixture"
)

// With --write-config-to, the scheduler makes its clients and exits.
func TestKubeconfigAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	for name, form := range kubeconfigForms(t) {
		dir := fixture.Dir(t)
		path := fixture.WriteFile(t, dir+"/conf", form.text, 0o600)
		scheduler := exec.Command(fixture.Tool(t, "kube-scheduler"), "--kubeconfig", path, "--secure-port=0", "--write-config-to", dir+"/out")
		scheduler.Env = []string{}
		if result := fixture.Start(t, scheduler).Wait(t); (result.Code == 0) != (form.cause == "") {
			t.Errorf("%s: the check says %q, and the scheduler: %v", name, form.cause, result)
		}
	}
}
