package cloudinit

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func mimePart(header, body string) string { return header + "\n\n" + body + "\n" }

func multipartOf(boundary string, parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=" + boundary + "\nMIME-Version: 1.0\n\n--" + boundary + "\n" +
		strings.Join(parts, "--"+boundary+"\n") + "--" + boundary + "--\n"
}

func script(kind, name, word string) string {
	return mimePart(fmt.Sprintf("Content-Type: %s\nContent-Disposition: attachment; filename=%q", kind, name), "#!/bin/sh\nw "+word)
}

// twoConfigs has the lists [a, b] and [c], of which the second has more in its header and its text.
func twoConfigs(header, text string) string {
	return multipartOf("B", mimePart("Content-Type: text/cloud-config", "runcmd: [w a, w b]"),
		mimePart("Content-Type: text/cloud-config"+header, "runcmd: [w c]\n"+text))
}

// everyStage has its parts in another order than they run in.
func everyStage() string {
	return multipartOf("B",
		script("text/x-shellscript", "zz.sh", "zz"),
		mimePart("Content-Type: text/plain", "#cloud-config\nruncmd: [w runcmd, sh /opt/s]\nbootcmd: [w bootcmd]\nwrite_files:\n"+
			"- {path: /opt/s, content: \"w lost\\n\"}\n- {path: /opt/s, content: \"w written\\n\"}\n- {path: /opt/s, content: \"w appended\\n\", append: true}"),
		multipartOf("C", script("text/plain", "2 b.sh", "nested"), mimePart("Content-Type: text/x-shellscript", "#!/bin/sh\nw unnamed")),
		mimePart("Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64\nContent-Disposition: attachment; filename=10.sh",
			base64.StdEncoding.EncodeToString([]byte(zipped("#!/bin/sh\nw gzipped")))),
		script("text/x-shellscript-per-instance", "a", "instance"), script("text/x-shellscript-per-boot", "b", "boot"), script("text/x-shellscript-per-once", "c", "once"),
		mimePart("Content-Type: text/cloud-boothook", "#cloud-boothook\n#!/bin/sh\nw hook"),
	)
}

const everyStageRuns = "hook bootcmd once boot instance gzipped nested unnamed runcmd written appended zz"

// A sample's commands are each "w WORD".
type sample struct {
	text, runs string
	note       string
	ignored    bool // by cloud-init, which validate says, and reads on
}

func samples() map[string]sample {
	const simple = "#cloud-config\nruncmd: [w a]\n"
	return map[string]sample{
		"a duplicate key": {text: simple + "runcmd: [w b]", runs: "b", note: `"runcmd" is given twice`},
		"an archive":      {text: "#cloud-config-archive\n- \"#!/bin/sh\\nw z\"\n- content: 'runcmd: [w a]'\n- {content: \"#!/bin/sh\\nw y\", filename: a}", runs: "y z a"},
		"a From line":     {text: "From nobody Fri Dec 25 00:00:00 2026\n" + twoConfigs("", ""), runs: "c", note: "replaces that of an earlier part"},
		"one MIME part":   {text: "MIME-Version: 1.0\nContent-Type: text/cloud-config\n\nruncmd: [w a]", runs: "a"},
		"CRLF":            {text: strings.ReplaceAll(multipartOf("B", script("text/plain", "a", "a")), "\n", "\r\n"), runs: "a"},
		"gzipped":         {text: zipped(simple), runs: "a"},
		"one file name":   {text: multipartOf("B", script("text/plain", "a", "a"), script("text/plain", "a", "b")), runs: "b"},
		"another type":    {text: multipartOf("B", script("application/octet-stream", "a", "a")), note: "application/octet-stream, and is not read"},
		"a part handler":  {text: "#part-handler\ndef list_types(): return []", note: "text/part-handler, and is not read"},
		"append":          {text: twoConfigs("\nMerge-Type: list(append)+dict(recurse_array)+str()", ""), runs: "a b c"},
		"prepend":         {text: twoConfigs("", "merge_how: [{name: list, settings: [prepend]}, {name: dict, settings: [no_replace, recurse_list]}]"), runs: "c a b"},
		"append in vain":  {text: twoConfigs("", "merge_how: list(append)+dict()"), runs: "a b", note: "drops this runcmd"},
		"item by item":    {text: twoConfigs("", "merge_type: list()+dict(recurse_list)"), runs: "c b"},
		"no first line":   {text: "runcmd: [w a]", runs: "a", ignored: true},
		"a comment first": {text: "# ours\n" + simple, runs: "a", ignored: true},
		"a BOM":           {text: "\ufeff" + simple, runs: "a", ignored: true},
		"no MIME-Version": {text: strings.Replace(multipartOf("B", script("text/plain", "a", "a")), "MIME-Version: 1.0\n", "", 1), runs: "a", ignored: true},
	}
}

func wordsRun(u *UserData) string {
	var words []string
	for _, c := range u.Steps {
		words = append(words, c.Argv[1:]...)
	}
	return strings.Join(words, " ")
}

func TestParts(t *testing.T) {
	all := samples()
	all["every stage"] = sample{text: everyStage(), runs: everyStageRuns}
	all["an include"] = sample{text: "#include\nhttps://example.com/user-data", note: "text/x-include-url, and is not read"}
	for name, want := range all {
		u, err := parse([]byte(want.text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if want.ignored {
			want.note = "cloud-init ignores this user-data"
		}
		if got := wordsRun(u); got != want.runs {
			t.Errorf("%s: runs %q, want %q", name, got, want.runs)
		}
		if len(u.Notes) != min(len(want.note), 1) || want.note != "" && (!strings.Contains(u.Notes[0].Text, want.note) || want.ignored != (u.Notes[0].Remedy != "")) {
			t.Errorf("%s: got the notes %+v, want %q", name, u.Notes, want.note)
		}
	}
}
