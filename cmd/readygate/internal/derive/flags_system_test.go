//go:build system

package derive

import (
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"readygate/cmd/readygate/internal/node"
	"readygate/test/fixture"
)

// TestTheRulesKnowEveryFlagForAFile reads the help of the real programs.
func TestTheRulesKnowEveryFlagForAFile(t *testing.T) {
	t.Parallel()
	flags := regexp.MustCompile(`(?m)^\s+--([a-z-]*(file|config|certificate|-key|-manifest))\s+('|string|named)`)
	// The survey reads the first in place of the flags. The others name no file that the start depends on.
	others := []string{"config-file", "runtime-config", "log-rotation-config", "discovery-cert", "discovery-key"}
	for role, program := range map[node.Role]string{
		node.Etcd:              fixture.EtcdBinary(t, fixture.Etcd37),
		node.APIServer:         fixture.Tool(t, "kube-apiserver"),
		node.Scheduler:         fixture.Tool(t, "kube-scheduler"),
		node.ControllerManager: fixture.Tool(t, "kube-controller-manager"),
	} {
		help := fixture.Start(t, exec.Command(program, "--help")).Wait(t)
		found := flags.FindAllStringSubmatch(help.Stdout+help.Stderr, -1)
		if len(found) < 8 {
			t.Errorf("%s: found only %q in its help", role, found)
		}
		for _, match := range found {
			if !slices.Contains(others, match[1]) && !slices.ContainsFunc(rules(role), func(r rule) bool { return r.flag == match[1] || r.key == match[1] }) {
				t.Errorf("%s has no rule for --%s", role, match[1])
			}
		}
	}
}
