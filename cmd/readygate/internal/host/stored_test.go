package host

import "testing"

// The file is what version 1 stored. Every later release must read it so.
func TestALastGoodConfigOfVersion1KeepsOpening(t *testing.T) {
	cfg, refused := Paths{Config: "/nonexistent/readygate/config.yaml", StateDir: "testdata/v1"}.LoadOrLastGood()
	if cfg == nil || !IsAbsent(refused) || len(cfg.Gates) != 1 || cfg.Gates[0].Checks[0].ID != "file:/pki/etcd.key" {
		t.Fatalf("got %+v, %v", cfg, refused)
	}
}
