package sys

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"readygate/test/fixture"
)

// FuzzParseEnv checks that lines are counted right, and that quoting keeps any value.
func FuzzParseEnv(f *testing.F) {
	f.Add("export A=\"a\\\n\"b 'c' # d\nB=$C")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range ParseEnv(text) {
			if !strings.Contains(strings.Split(text, "\n")[a.Line-1], a.Name) {
				t.Errorf("%s is not on line %d", a.Name, a.Line)
			}
		}
		if got := ParseEnv(`A="` + escape.Replace(text) + `"`); len(got) != 1 || got[0].Value != text || got[0].Ambiguous != "" {
			t.Errorf("%q reads back as %+v", text, got)
		}
	})
}

func TestLinksStayInsideARelativeRoot(t *testing.T) {
	dir := t.TempDir()
	fixture.Must(t, os.MkdirAll(filepath.Join(dir, "image/etc"), 0o755))
	fixture.Must(t, os.WriteFile(filepath.Join(dir, "image/name"), []byte("\xff\xfem\x001\x00\r\x00\n\x00"), 0o644))
	fixture.Must(t, os.Symlink("/../../name", filepath.Join(dir, "image/etc/hostname")))
	t.Chdir(filepath.Join(dir, "image/etc"))
	if name, err := Hostname("../../image/"); name != "m1" || err != nil {
		t.Errorf("got %q, %v; want m1", name, err)
	}
}
