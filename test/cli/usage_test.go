package cli

import (
	"strings"
	"testing"
)

func TestBadUsage(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate)
	for line, want := range map[string]string{
		"":                                          "name a command",
		"wiat keys":                                 `unknown command "wiat"; did you mean "wait"?`,
		"wait":                                      "nothing to wait for",
		"wait --unit etcd":                          "use --unit-active etcd.service",
		"wait /run/done":                            "to wait for a file, use --file",
		"wait --file /pki/a.key /pki/b.key":         "quote a glob",
		"wait --file --once":                        `--file needs a value, but got the flag "--once"`,
		"wait --file=":                              "--file",
		"wait --file {pth:/a}":                      "--file",
		"wait keys --timout 5":                      "did you mean --timeout?",
		"wait keys -timeout 5":                      "did you mean --timeout?",
		"wait keys --timeout":                       "needs an argument",
		"wait keys --timeout 0":                     "never",
		"wait keys --timeout 0s":                    "never",
		"wait keys --timeout -5":                    "--timeout",
		"wait keys --timeout 5mins2":                "--timeout",
		"wait keys --timeout 5 --stable-for 5":      "cannot pass within",
		"wait keys --name x":                        "--name names one-off checks",
		"exec keys true":                            `needs "--"`,
		"exec keys --":                              `needs "--"`,
		"exec -- true":                              "nothing to wait for",
		"exec --file /a --turn -- true":             "--turn needs a gate",
		"exec keys --file /a --turn -- true":        "does not go with --once or one-off checks",
		"status --unmet --watch":                    "does not go with",
		"history --svg --json":                      "--svg draws one boot",
		"history --boot -3":                         `--boot "-3"`,
		"bypass keys --reason x":                    "always expires",
		"bypass keys --for never --reason x":        "--for",
		"bypass keys --for 31d --reason x":          "at most 30d",
		"bypass keys --for 1h":                      "give a --reason",
		"bypass keys --for 1h --reason --clear":     `--reason needs a value, but got the flag "--clear"`,
		"bypass --for 1h --reason x":                "name one gate",
		"bypass ../x --for 1h --reason x":           "../x",
		"units":                                     `"sync" or "remove"`,
		"units snyc":                                `did you mean "sync"?`,
		"validate --root DIR/absent":                "--root",
		"serve --metrics-listen 10290":              "HOST:PORT",
		"serve --metrics-listen 127.0.0.1:102900":   "HOST:PORT",
		"wait keys --config=":                       "--config",
		"version 2":                                 "takes no argument",
		"completion fish":                           `"bash" or "zsh"`,
		"wait keys --config DIR/no/such/config.yml": "DIR/no/such/config.yml",
	} {
		t.Run(line, func(t *testing.T) {
			view := *h
			view.t = t
			view.run(strings.Fields(line)...).exits(2).printsOnly("").endsSaying(want)
		})
	}
	h.run("wait", "").exits(2)
	h.run("wait", "--file", "{path: /a, advisory: true}").exits(2).endsSaying("advisory")
	equal(t, "whether anything was recorded", h.exists("state"), false)
}

func TestUnknownGate(t *testing.T) {
	bothWays(t, map[string]scenario{"is an error": {keyGate, func(h *host) {
		h.touch("key")
		for _, line := range []string{"wait kyes", "wait keys kyes --once", "exec kyes -- true", "status kyes", "status --unmet kyes", "wait kyes --file /"} {
			h.run(strings.Fields(line)...).exits(2).endsSaying(`unknown gate "kyes"; did you mean "keys"?`)
		}
		h.run("wait", "database").exits(2).endsSaying("the gates in DIR/config.yaml are: keys")
		h.recorded(0, "fallback")
	}}})
}

func TestBadConfig(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		config string
		want   []string
	}{
		"unknown key":    {keyGate + "    timout: 5m\n", []string{"DIR/config.yaml:5:", `"timout"`, `did you mean "timeout"?`}},
		"unknown option": {keyGate + "      - file: {path: /a, onwer: etcd}\n", []string{"DIR/config.yaml:5:", `did you mean "owner"?`}},
		"unknown kind":   {keyGate + "      - crt: /a\n", []string{"DIR/config.yaml:5:", `did you mean "cert"?`}},
		"unknown gate":   {keyGate + "  app:\n    needs: [kyes]\n", []string{"DIR/config.yaml:6:", `did you mean "keys"?`}},
		"cycle":          {keyGate + "    needs: [app]\n  app:\n    needs: [keys]\n", []string{"DIR/config.yaml:7:", "keys -> app -> keys"}},
		"empty gate":     {keyGate + "  app: {}\n", []string{"DIR/config.yaml:5:", "nothing could close it"}},
		"bad duration":   {keyGate + "    timeout: 5 minuts\n", []string{"DIR/config.yaml:5:", `did you mean "minute`}},
		"zero timeout":   {keyGate + "    timeout: 0\n", []string{"DIR/config.yaml:5:", "never"}},
		"tab":            {keyGate + "\ttimeout: 5\n", []string{"DIR/config.yaml:5:", "tab"}},
		"blank":          {"\n", []string{"DIR/config.yaml", "is empty"}},
		"missing":        {"", []string{"DIR/config.yaml"}},
	} {
		cases[name] = func(t *testing.T) {
			h := newHost(t, c.config)
			h.touch("key")
			for _, line := range []string{"validate", "wait keys", "exec keys -- true", "status", "serve --metrics-listen off", "units sync --dry-run --root DIR/"} {
				h.run(strings.Fields(line)...).exits(2).printsOnly("").endsSaying(c.want...)
			}
		}
	}
	cases["a name defined twice"] = func(t *testing.T) {
		h := newHost(t, keyGate)
		h.write("conf.d/more.yaml.dpkg-old", keyGate)
		h.run("validate").exits(0)
		h.write("conf.d/more.yaml", keyGate)
		h.run("validate").exits(2).endsSaying("DIR/conf.d/more.yaml:2", "DIR/config.yaml:2")
	}
	together(t, cases)
}

func TestFlagsComeBeforeTheEnvironment(t *testing.T) {
	t.Parallel()
	h := newHost(t, keyGate)
	h.write("other.yaml", `gates: {other: {checks: [file: /]}}`)
	h.run("--config", "other.yaml", "wait", "other", "--state-dir=elsewhere", "--runtime_dir", "DIR/run2").exits(0).says("DIR/run2/readygate.sock")
	h.run("validate", "other.yaml").exits(0).prints("other:")
	h.run("validate", "other.yaml", "--config", "config.yaml").exits(2).endsSaying("a second config")
	equal(t, "the state directories", []bool{h.exists("state"), h.exists("elsewhere/history")}, []bool{false, true})
}
