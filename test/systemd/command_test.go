//go:build node

package systemd

import "testing"

func TestACommandCheckHasTheVariablesOfTheDefaultsFile(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.WriteFile("/etc/default/readygate", "SITE=first\r\nSITE=\"a b\"\r\nexport SKIPPED=yes\r\nPATH=/opt/site:/usr/bin\r\n", 0o644)
	h.WriteFile("/opt/site/look", "#!/bin/sh\ntest \"$SITE,$SKIPPED,$PATH\" = 'a b,,/opt/site:/usr/bin'\n", 0o755)
	h.WriteFile(configPath, "gates: {site: {checks: [command: [look]]}}", 0o644)
	h.boot()

	h.Must("readygate", "wait", "site", "--timeout", "1m")
	h.Must("readygate", "wait", "site", "--timeout", "1m", "--runtime-dir", "/run/no-daemon")
}
