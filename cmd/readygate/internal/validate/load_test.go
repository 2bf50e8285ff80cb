package validate_test

import (
	"testing"

	"readygate/cmd/readygate/internal/host"
	"readygate/cmd/readygate/internal/validate"
	"readygate/gate"
	"readygate/gate/config"
	"readygate/test/fixture"
)

func load(t testing.TB, root, text string) []gate.Gate {
	t.Helper()
	return loadConfig(t, root, text).Gates
}

func loadConfig(t testing.TB, root, text string) *config.Config {
	t.Helper()
	loaded, err := host.Loader(root).Parse("config.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return loaded
}

func findTraps(t testing.TB, root, text string, userData ...string) []validate.Finding {
	t.Helper()
	_, findings, err := validate.Config(loadConfig(t, root, text), userData, validate.Options{Root: root})
	fixture.Must(t, err)
	return findings
}
