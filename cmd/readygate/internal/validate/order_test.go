package validate_test

import (
	"strings"
	"testing"

	"readygate/cmd/readygate/internal/validate"
	"readygate/test/tree"
)

func cloudConfig(steps ...string) string {
	return "#cloud-config\nruncmd:\n- " + strings.Join(steps, "\n- ") + "\n"
}

func TestWhatComesBeforeTheWait(t *testing.T) {
	keys, disk := holding("app", "{file: /pki/*.key}"), holding("app", "{mount: /data}")
	traps := []trap{
		{name: "chown -R", node: app("ExecStartPre=/bin/chown -R app:app /pki/"), gates: keys, from: "app /pki/", to: "app /pki2", want: "uses /pki,"},
		{name: "chmod -R, ignored", node: app("ExecStartPre=-/bin/chmod -Rf go-r /pki"), gates: keys, from: "-Rf", to: "-f", want: "uses /pki,"},
		{name: "a glob as the check reads it", node: app("ExecStartPre=/bin/chown app /pki/a.key"), gates: holding("app", `{file: "/pki/[!k]*.key"}`), from: "/a.key", to: "/k.key", want: "uses /pki/a.key"},
		{name: "after a cd", node: app(`ExecStartPre=/bin/sh -c "cd /pki && chown app a.key"`), gates: keys, from: "cd /pki", to: "cd /srv", want: "uses /pki/a.key"},
		{name: "a mount point", node: app("[Unit]", "ConditionPathIsMountPoint=/data"), gates: disk, from: "=/data", to: "=/data2", want: "never runs"},
		{name: "a path on the disk", node: app("[Unit]", "AssertPathIsDirectory=/data/db"), gates: disk, from: "=/data/db", to: "=!/data/db", want: "never runs"},
	}
	for _, line := range []string{
		"[Unit]\nConditionDirectoryNotEmpty=/pki", "[Unit]\nConditionPathExistsGlob=/pki/a*.key", "[Unit]\nConditionFileNotEmpty=|/pki/a.key",
		"LoadCredential=key:/pki/a.key", "LoadCredentialEncrypted=keys:/pki", "WorkingDirectory=/pki", "StandardInput=file:/pki/a.key",
	} {
		setting := strings.TrimPrefix(line, "[Unit]\n")
		traps = append(traps, trap{name: setting, node: app(line), gates: keys, from: "{file: /pki", to: "{file: /srv", want: "never runs"})
	}
	testTraps(t, validate.Warning, traps)
}

func TestRunCmdWaitsForAHeldUnit(t *testing.T) {
	keys := holding("app", "{file: {path: /pki/a.key, owner: app}}")
	before := tree.Enabled("app.service", "[Unit]\nBefore=cloud-final.service")
	start := func(name, step string) trap {
		return trap{name: name, node: app(), gates: keys, userData: cloudConfig("systemctl start app", step), from: "start", to: "start --no-block", want: "blocks until app.service"}
	}
	testTraps(t, validate.Error, []trap{
		start("a copy", "cp /src/k /pki/a.key"), start("a copy into the directory", "cp /src/a.key /pki/"),
		start("a redirection", "echo k > /pki/a.key"), start("a download", "curl -o /pki/a.key http://localhost/k"),
		{
			name: "written before too", node: app(), gates: keys, userData: cloudConfig("touch /pki/b.key", "systemctl enable --now app.service", "touch /pki/a.key"),
			from: "b.key", to: "a.key", want: "--no-block",
		},
		{
			name: "a gate that the user-data brings", node: app(), gates: "h: {checks: [{file: /x}]}", from: "restart app", to: "restart other", want: `gate "g"`,
			userData: cloudConfig("systemctl restart app", "touch /pki/a.key") + "write_files: [{path: /etc/readygate/conf.d/a.yaml, content: 'gates: {" + keys + "}'}]",
		},
	})
	testTraps(t, validate.Warning, []trap{
		{name: "before cloud-final", node: before, gates: keys, from: "Before=", to: "After=", want: "delays cloud-final.service"},
	})
}

func TestWrappedWaitsAreLostToo(t *testing.T) {
	const g = "g: {checks: [{file: /x}]}"
	traps := []trap{
		{name: "if", gates: g, userData: cloudConfig("if ! readygate wait g; then echo no; fi", "date"), from: "echo no", to: "echo no; exit 1", want: "its `if`"},
		{name: "Jinja", gates: g, userData: "## template: jinja\n" + cloudConfig("readygate wait g {{ v1.gate }}", "{{ ds.x }}"), from: "gate }}", to: "gate }} || exit", want: "is lost"},
		{
			name: "a written unit", gates: g, from: "=-", to: "=+", want: `a.conf goes on after`,
			userData: "#cloud-config\nwrite_files:\n- path: /etc/systemd/system/app.service.d/a.conf\n  content: |\n    [Service]\n    ExecStartPre=-readygate wait g\n",
		},
	}
	for _, step := range []string{"cloud-init-per once w readygate wait g", "flock /run/l readygate wait g", `su -c "readygate wait g"`} {
		traps = append(traps, trap{name: step, gates: g, userData: cloudConfig(step, "date"), from: step, to: step + " || exit", want: "is lost"})
	}
	testTraps(t, validate.Warning, traps)
}
