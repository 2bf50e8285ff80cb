package cloudinit

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

const sampleConfig = `#cloud-config
write_files:
- {path: /opt/s, content: "#!/bin/sh\nw inner\n"}
bootcmd:
- [w, "a b", 1]
runcmd:
- |
  set -x
  w block
- /opt/s
`

func oneScript(encoding, body string) string {
	return "Content-Type: multipart/mixed; boundary=B\nMIME-Version: 1.0\n\n--B\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: " +
		encoding + "\n\n" + body + "\n--B--\n"
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func forms() map[string]string {
	const commands = `bootcmd:5["w" "a b" "1"] runcmd:9["w" "block"] runcmd:10["w" "inner"] `
	return map[string]string{
		sampleConfig: commands,
		"\ufeff" + strings.ReplaceAll(sampleConfig, "\n", "\r\n"): commands,
		zipped(sampleConfig):                 commands,
		"## template: jinja\n#!/bin/sh\nw\n": `script:3["w"] `,
		"## template: jinja\n#cloud-config\nruncmd:\n{% if a\n%}\n- w {# b #}\n{% endif %}\n- [w, {{ c }}]\n{{ more }}\n": `runcmd:6["w"] runcmd:8["w" "\x00"] `,
		"#!/usr/bin/env python3\nprint('(')\n": "",
		"":                                     "",
		"#cloud-config-archive\n- type: text/cloud-config\n  content: |\n    runcmd:\n    - w\n": `runcmd:5["w"] `,
		oneScript("7bit", "#!/bin/sh\nw"):                                              `script:9["w"] `,
		oneScript("base64", base64.StdEncoding.EncodeToString([]byte("#!/bin/sh\nw"))): `script:0["w"] `,
	}
}

func TestForms(t *testing.T) {
	for text, want := range forms() {
		u, err := parse([]byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		got := ""
		for _, c := range u.Steps {
			got += fmt.Sprintf("%s:%d%q ", c.Stage, c.Line, c.Argv)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		"runcmd:\n- echo a: b":                                                    "line 2: a step of runcmd",
		"#!/bin/sh\nf() { f; f; f; f; f; f; f; f; }; f":                           "too involved",
		"runcmd:\n- {{ ds.x }}":                                                   `the first line is not "## template: jinja"`,
		"## template: jinja\n#cloud-config\nruncmd: {{ steps }}":                  "cloud-init devel render",
		"#cloud-config\nruncmd: w":                                                "line 2: runcmd must be a list",
		"#cloud-config\nruncmd:\n\t- w":                                           "line 3: this line is indented with a tab",
		"#cloud-config\n- w":                                                      "want keys such as runcmd",
		"#cloud-config\nwrite_files: [a]":                                         "line 2: an entry of write_files must be",
		"#cloud-config-archive\na: b":                                             "must be a list of parts",
		"#cloud-config-archive\n- [a]":                                            "line 2: a part of",
		"#cloud-config-archive\n" + strings.Repeat("- '#!/bin/sh'\n", maxParts+1): "more than 1000 parts",
		"runcmd: [echo 'a]":                                                       "cannot parse runcmd",
		"#!/bin/sh\nif":                                                           "cannot parse the script",
		"#!/bin/sh\n" + strings.Repeat(" ", 1<<20):                                "want at most",
		zipped(strings.Repeat("#", MaxSize+1)):                                    "larger than",
		strings.TrimSuffix(oneScript("7bit", "#!/bin/sh"), "--B--\n"):             "MIME part 1",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAYAMLErrorInACloudConfig(t *testing.T) {
	const head, step = "#cloud-config\nruncmd:\n- ", "w --cert '{path: /x, key: /y}' || exit"
	const want = `it is a #cloud-config with a YAML error: line 3: unexpected ": "; check the indentation and the colon of the line above, or quote a value that contains ": "`
	if _, err := parse([]byte(head + step)); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if _, err := parse([]byte(head + `"` + step + `"`)); err != nil {
		t.Errorf("quoted: %v", err)
	}
}

func TestTheLimitOnKeys(t *testing.T) {
	var text strings.Builder
	for i := range maxKeys {
		fmt.Fprintf(&text, "k%d: 1\n", i)
	}
	if _, err := parse([]byte(text.String())); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := parse([]byte(text.String() + "more: 1")); err == nil || !strings.Contains(err.Error(), "1001 keys") {
		t.Errorf("past the limit: got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range forms() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		u, err := parse(data)
		if err != nil {
			return
		}
		for _, c := range u.Steps {
			if c.Line < 0 || len(c.Argv) == 0 {
				t.Errorf("got %+v", c)
			}
		}
	})
}
