//go:build system

package cli

import (
	"path/filepath"
	"testing"

	"readygate/test/fixture"
)

func TestDemoWithAPIServer(t *testing.T) {
	t.Parallel()
	runDemo(t, filepath.Dir(fixture.Tool(t, "kube-apiserver")), `kube-apiserver starts`, `scheduler \| exit 0`)
}
