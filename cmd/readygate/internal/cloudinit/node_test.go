//go:build node

package cloudinit

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"readygate/test/node"
)

// listCommands has cloud-init's own handlers unpack each file, and prints the scripts that they make.
const listCommands = `
import glob, os, sys, tempfile, types
from cloudinit import handlers, helpers, user_data, util
from cloudinit.handlers import cloud_config, shell_script
for name in sys.argv[1:]:
    paths = helpers.Paths({"cloud_dir": tempfile.mkdtemp()}, types.SimpleNamespace(get_instance_id=lambda: "i"))
    ours = [cloud_config.CloudConfigPartHandler(paths), shell_script.ShellScriptPartHandler(paths)]
    def handle(data, filename, payload, headers):
        for handler in ours:
            if headers["Content-Type"] in handler.list_types():
                handlers.run_part(handler, None, filename, payload, "always", headers)
    handlers.walk(user_data.UserDataProcessor(paths).process(open(name, "rb").read()), handle, None)
    scripts = {os.path.basename(f): open(f).read() for f in glob.glob(paths.get_ipath_cur("scripts") + "/*")}
    scripts["runcmd"] = util.shellify((ours[0].cloud_buf or {}).get("runcmd", []))
    print("runs:", *[line[2:] for f in sorted(scripts) for line in scripts[f].splitlines() if line.startswith("w ")])
`

func TestTheRealCloudInitAgrees(t *testing.T) {
	t.Parallel()
	n := node.New(t)
	n.WriteFile("/usr/bin/w", "#!/bin/sh\necho $1 >>/run/words\n", 0o755)
	n.SeedCloudInit(everyStage())
	// The modules that run scripts, in the distribution's own order.
	modules := regexp.MustCompile(`(?m)^ *- scripts[-_].*\n`).FindAllString(n.ReadFile("/etc/cloud/cloud.cfg"), -1)
	n.WriteFile("/etc/cloud/cloud.cfg.d/zz-scripts.cfg", "cloud_final_modules:\n"+strings.Join(modules, ""), 0o644)
	n.Boot()
	n.Must("cloud-init", "status", "--wait")
	if got := strings.Join(strings.Fields(n.Must("cat", "/run/words")), " "); got != everyStageRuns {
		t.Errorf("the boot ran %q, want %q", got, everyStageRuns)
	}

	all, argv := samples(), []string{"python3", "-c", listCommands}
	names := slices.Sorted(maps.Keys(all))
	for _, name := range names {
		n.WriteFile("/samples/"+name, all[name].text, 0o644)
		argv = append(argv, "/samples/"+name)
	}
	lines := strings.Split(n.Must(argv...), "\n")
	for i, name := range names {
		want := all[name].runs
		if all[name].ignored {
			want = ""
		}
		if got := strings.TrimSpace(strings.TrimPrefix(lines[i], "runs:")); got != want {
			t.Errorf("%s: cloud-init runs %q, want %q", name, got, want)
		}
	}
}
