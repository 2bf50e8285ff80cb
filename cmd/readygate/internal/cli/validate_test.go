package cli

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestValidateFailsIfItCannotPrintItsSummary(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "config.yaml")
	if err := os.WriteFile(path, []byte("gates:\n  done:\n    checks:\n      - file: /done\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	reader, broken := io.Pipe()
	_ = reader.Close()
	for stdout, want := range map[io.Writer]ExitCode{io.Discard: exitOK, broken: exitFailure} {
		if got := Run([]string{"validate", "--root", root, "--state-dir", root, "--runtime-dir", root, path}, stdout, t.Output()); got != want {
			t.Errorf("with stdout %T: exit %d, want %d", stdout, got, want)
		}
	}
}
